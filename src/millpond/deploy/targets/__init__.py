"""The places that a release can be deployed to: this machine and Oozie."""
