import shutil

import pytest
from deploy.working_copy import git


def test_a_dry_run_shows_the_plan_and_changes_nothing(work):
    commit = work.pipeline()
    plan = work.deploy("--dry-run")
    assert f"Would deploy {commit[:12]}" in plan
    assert "schedule nightly at 0 2 * * * (UTC), catching up from 2024-01-01" in plan
    assert not (work.root / ".millpond").exists()


def test_data_outlives_releases_and_going_back_is_one_command(work):
    first = work.pipeline()
    work.deploy()
    work.work_at("2024-01-01T03:00Z")
    second = work.pipeline(label="two")
    work.deploy()
    work.write("lake.conf", (work.root / "lake.conf").read_text().replace("two", "uncommitted"))
    work.work_at("2024-01-02T03:00Z")
    work.deploy("--back", "--dry-run")
    assert work.deploy_home().deployments().current("local").commit == second
    work.deploy("--back")
    schedule = work.work_at("2024-01-03T03:00Z")
    assert [run.release for run in schedule.runs] == [first, second, first]
    assert work.labels() == ["one", "one", "two"]
    assert first[:12] in work.deploy("--list")
    assert "no earlier release" in work.refusal("deploy", "--back")


def test_a_release_never_changes(work):
    commit = work.pipeline(**{".conf": "", "stamp.txt": "{{CURRENT_REF}} {{PROJECT_DIR}}"})
    work.deploy()
    file = work.deploy_home().release_folder(commit) / "stamp.txt"
    before = file.stat()
    work.deploy()
    assert file.read_text() == f"{commit} {file.parent}"
    assert (file.stat().st_ino, file.stat().st_mtime_ns, file.stat().st_mode & 0o222) == (
        before.st_ino,
        before.st_mtime_ns,
        0,
    )
    assert len(work.deploy_home().deployments().releases["local"]) == 1


def test_a_commit_with_errors_is_not_released(work):
    good = work.pipeline()
    work.deploy()
    work.pipeline('cron = "never"')
    assert "lake.conf:10:" in work.refusal("deploy")
    assert [folder.name for folder in (work.deploy_home().folder / "releases").iterdir()] == [good]


@pytest.mark.parametrize("file", ["lake.conf", "more.conf"])
def test_uncommitted_work_is_not_left_out_in_silence(work, file):
    work.pipeline()
    work.write(file, "")
    assert f"uncommitted changes: {file}" in work.refusal("deploy")
    assert "is the current release" in work.deploy("--commit", "HEAD")


def test_without_a_commit(work):
    assert "nothing is committed yet" in work.refusal("deploy")
    assert "run millpond deploy first" in work.refusal("scheduler")
    shutil.rmtree(work.root / ".git")
    assert "run git init" in work.refusal("deploy")


def test_a_project_inside_a_larger_repository(work):
    work.root = work.root / "data" / "lake house"
    commit = work.pipeline(**{"../other.conf": "{"})
    work.deploy()
    assert sorted(path.name for path in work.deploy_home().release_folder(commit).iterdir()) == ["in", "lake.conf"]


def test_committed_inputs_follow_the_release_into_a_separate_home(work, tmp_path):
    home = tmp_path / "home"
    work.pipeline(**{"in/more.csv": "id\n2\n"})
    work.deploy("--home", home)
    data = home / "default" / "data"
    (data / "in" / "delivered.csv").write_text("id\n3\n")
    git(work.root, "rm", "in/more.csv")
    work.commit({"in/rows.csv": "id\n4\n"})
    work.deploy("--home", home)
    work.work_at("2024-01-01T03:00Z", home)
    assert work.delta(data / "lake" / "out") == [(3, "one"), (4, "one")]
    assert not (work.root / "lake").exists()


def test_a_home_inside_the_project_is_no_part_of_it(work):
    work.pipeline()
    work.deploy("--home", work.root / "releases")
    assert (git(work.root, "status", "--short").stdout, work.errors()) == ("", [])


def test_inputs_need_not_be_committed(work):
    work.pipeline(**{".gitignore": "in/\nlake/"})
    work.deploy()
    work.work_at("2024-01-01T03:00Z")
    assert work.labels() == ["one"]


def test_data_may_not_be_written_into_the_release(work):
    work.pipeline(**{".conf": ""})
    work.commit({"lake.conf": (work.root / "lake.conf").read_text().replace("lake/out", "{{PROJECT_DIR}}/out")})
    assert "'out' would be written inside the release" in work.refusal("deploy")


SECRETS = {
    "lake.conf": 'env.dbPassword = "hunter22"',
    "more.conf": 'env.url = "jdbc:postgresql://db/shop?password=hunter22"',
    "old.conf": "env.password = hunter22, env.password = ${?PASSWORD_IS_NOT_SET}, env.password = null",
    "notes.txt": "log in with {{db_password}}",
    "job.properties": "db.password=hunter22",
    "hive-site.xml": "<property><name>a.password</name><value>hunter22</value></property>",
    "import.sh": "sqoop import --password hunter22",
}


@pytest.mark.parametrize("file", SECRETS)
def test_a_release_carries_no_secret(work, file):
    work.commit({".conf": "db_password: hunter22", file: f"\n{SECRETS[file]}\n"})
    message = work.refusal("deploy")
    assert f"{file}:2:" in message
    assert "hunter22" not in message
    assert not (work.root / ".millpond").exists()


@pytest.mark.parametrize(("encoding", "line"), [("latin-1", 2), ("utf-16", 1), ("utf-16-le", 2)])
@pytest.mark.parametrize("file", ["job.properties", "hive-site.xml", "import.sh"])
def test_another_encoding_hides_no_secret(work, file, encoding, line):
    work.commit({".conf": "", file: f"\n{SECRETS[file]} é\n".encode(encoding)})
    message = work.refusal("deploy")
    assert f"{file}:{line}:" in message
    assert "is not UTF-8 text" in message
    assert "hunter22" not in message.replace("\0", "")
    assert not (work.root / ".millpond").exists()


def test_references_to_secrets_are_released_as_they_are(work, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "from-the-environment")
    commit = work.commit(
        {
            ".conf": 'db_password: "###ENV#DB_PASSWORD###"',
            "lake.conf": 'a.password = "{{db_password}}", b.password = ${DB_PASSWORD}',
            "more.conf": 'c.token = "###FILE#keys.txt;k###"',
            "import.sh": 'sqoop --password "$PASSWORD" --connect "jdbc:mysql://etl:${PASSWORD}@db/shop"',
            "keys.txt": "k=in-a-file",
            "page.properties": "next.token=first",
            ".deploy.conf": 'deploy.notSecret: ["next.token"]',
        }
    )
    work.deploy()
    files = work.files(work.deploy_home().release_folder(commit))
    assert sorted(files) == ["import.sh", "lake.conf", "more.conf", "page.properties"]
    assert b"from-the-environment" not in b"".join(files.values())


@pytest.mark.parametrize("variables", ["place: ${PLACE}", "place: here, place: ${?PLACE}"])
def test_a_release_takes_nothing_from_the_environment(work, monkeypatch, variables):
    monkeypatch.setenv("PLACE", "private")
    work.commit({".conf": variables, "notes.txt": "{{place}}"})
    assert "a release depends on its commit alone" in work.refusal("deploy")
