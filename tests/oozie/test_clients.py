import pytest
from oozie.stand_ins import Cluster, Refusal, hdfs_error

from millpond.diagnostics import RunError
from millpond.oozie.rest import APPLICATION_PATH, Oozie
from millpond.oozie.webhdfs import WebHdfs

JOB = {APPLICATION_PATH: "/app/c.xml", "query": "a < b & 'ü'"}


@pytest.fixture
def cluster():
    with Cluster() as cluster:
        cluster.files["/app/c.xml"] = b'<coordinator-app name="orders"/>'
        yield cluster


@pytest.fixture
def oozie(cluster):
    with Oozie(f"{cluster.url}/oozie/", "etl") as client:
        yield client


@pytest.fixture
def hdfs(cluster):
    with WebHdfs(cluster.url, "etl") as client:
        yield client


def test_all_pages_are_read_though_a_submission_shifts_them(cluster, oozie):
    ids = [cluster.add_job("orders", "/app")["coordJobId"] for _ in range(1100)]
    cluster.add_job("ORDERS", "/app")
    cluster.after = lambda *_: len(cluster.jobs) == 1101 and not cluster.add_job("orders", "/late")
    assert [job.id for job in oozie.coordinators("orders")] == ids[::-1]


def test_a_name_that_no_filter_can_hold(cluster, oozie):
    cluster.add_job("a;user=b", "/app")
    cluster.add_job("a", "/app")
    assert [job.name for job in oozie.coordinators("a;user=b")] == ["a;user=b"]


def test_properties_stay_text(cluster, oozie):
    assert oozie.submit("orders", JOB) == cluster.jobs[0]["coordJobId"]
    assert cluster.jobs[0]["properties"] == {**JOB, "user.name": "etl"}


def test_errors_come_from_the_headers(oozie):
    with pytest.raises(RunError, match=r"Oozie refused: E0307: Runtime error .*/absent.xml"):
        oozie.submit("orders", {APPLICATION_PATH: "/absent.xml"})


def test_a_submission_whose_reply_is_lost_is_found_and_not_repeated(cluster, oozie):
    cluster.after = lambda method, *_: method == "POST"
    assert [oozie.submit("orders", JOB)] == [job["coordJobId"] for job in cluster.jobs]


def refusing(refusal, when=lambda *_: True):
    def before(*request):
        if when(*request):
            raise refusal

    return before


def test_a_submission_of_unknown_outcome_is_not_repeated(cluster, oozie):
    posts = []
    cluster.before = refusing(Refusal(502, b"", {}), lambda method, *_: method == "POST" and not posts.append(1))
    with pytest.raises(RunError, match="may yet appear"):
        oozie.submit("orders", JOB)
    assert posts == [1]


@pytest.mark.parametrize(
    ("refusal", "words"),
    [
        (Refusal(401, b"", {"WWW-Authenticate": "Negotiate"}), "asks for Kerberos"),
        (Refusal(200, b"<html>Sign in</html>", {}), "does not answer like"),
        (Refusal(404, b"<html></html>", {}), "sysoptions"),
    ],
)
def test_a_wrong_server_is_named(cluster, oozie, hdfs, refusal, words):
    cluster.before = refusing(refusal)
    for call in (oozie.coordinators, hdfs.exists):
        with pytest.raises(RunError, match=words):
            call("/orders")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a b").mkdir()
    (tmp_path / "a b" / "100% ü?#.jar").write_bytes(b"\0\xff{{")
    (tmp_path / "empty").touch()
    (tmp_path / "run.sh").touch(0o755)
    return tmp_path


UPLOADED = {"/r/1/a b/100% ü?#.jar": b"\0\xff{{", "/r/1/empty": b"", "/r/1/run.sh": b""}


def test_upload_keeps_names_bytes_and_modes(cluster, hdfs, folder):
    cluster.files.clear()
    for _ in range(2):  # The second finds the place taken.
        hdfs.upload(folder, "/r/1")
        assert cluster.files == UPLOADED
    assert (cluster.modes["/r/1/run.sh"], cluster.modes["/r/1/empty"]) == ("755", "644")


def test_a_failed_upload_leaves_nothing(cluster, hdfs, folder):
    full = hdfs_error(403, "DSQuotaExceededException", "The quota is exceeded\n\tat org.apache")
    cluster.before = refusing(full, lambda _, path, __: path.startswith("/datanode") and path.endswith("run.sh"))
    with pytest.raises(RunError, match=r"DSQuotaExceededException: The quota is exceeded$"):
        hdfs.upload(folder, "/r/1")
    assert (list(cluster.files), hdfs.exists("/r/1")) == (["/app/c.xml"], False)
