"""What a project declares about its deployment: schedules and `.deploy.conf`. The package `deploy` acts on them."""
