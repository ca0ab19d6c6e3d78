"""A project in a real git repository, and the two kinds of project that the tests deploy."""

import subprocess
from datetime import datetime

from scratch_project import ScratchProject

import millpond
from millpond.deploy.release.home import DeployHome, home_of
from millpond.deploy.schedule.status import status
from millpond.deploy.schedule.worker import ScheduleWorker

PIPELINE = """
dataObjects {
  src { type = CsvFileDataObject, path = "in", schema = "id int" }
  out { type = DeltaLakeTableDataObject, path = "lake/out", table.name = out, saveMode = Append }
}
actions.load {
  type = CopyAction, inputId = src, outputId = out, metadata.feed = load
  transformers = [{ type = SQLDfTransformer, code = "select id, 'LABEL' as label from src" }]
}
"""
VARIABLES = """profiles: [{ name: "production", description: "" }, { name: "test", description: "" }]
production { queue: fast, db_password: "production-only" }
test { queue: slow }
sysoptions {
  oozie { uri: "{{url}}/oozie", user.name: etl, queueName: "{{queue}}" }
  hdfs { fs.defaultFS: "hdfs://name:8020", webhdfs: "{{url}}", dir: "/apps" }
}
"""
COORDINATOR = """<?xml version="1.0"?><!-- start="never" -->
<coordinator-app xmlns="uri:oozie:coordinator:0.4" name="{{CURRENT_DIR}}" frequency="${coord:days(1)}"
    start="2024-01-01T00:00Z" end="2030-01-01T00:00Z" timezone="UTC">
  <action><workflow><app-path>{{CURRENT_PATH}}</app-path></workflow></action>
</coordinator-app>
"""
WORKFLOW = """<workflow-app xmlns="uri:oozie:workflow:1.0" name="{{queue}}">
  <start to="end"/>
  <end name="end"/>
</workflow-app>
"""


def git(folder, *arguments, check=True):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    done = subprocess.run(["git", *identity, *map(str, arguments)], cwd=folder, capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return done


class WorkingCopy(ScratchProject):
    def __init__(self, root, capsys):
        super().__init__(root, {}, capsys)
        root.mkdir(exist_ok=True)
        git(root, "init", "--initial-branch=main")
        self.write(".gitignore", ".millpond/\nlake/\n")

    def commit(self, files=None):
        for name, content in (files or {}).items():
            self.write(name, content)
        git(self.root, "add", "--all")
        git(self.root, "commit", "--allow-empty", "-m", "Change")
        return git(self.root, "rev-parse", "HEAD").stdout.strip()

    def pipeline(self, schedule='cron = "0 2 * * *", start = "2024-01-01"', label="one", **files):
        text = PIPELINE.replace("LABEL", label) + f"schedules.nightly {{ {schedule} }}\n"
        return self.commit({"lake.conf": text, "in/rows.csv": "id\n1\n", **files})

    def oozie(self, cluster, commands='orders: "kill,start"', head="", files=None):
        jobs = {
            f"jobs/{job}/{name}": text
            for job in ("orders", "users")
            for name, text in (("coordinator.xml", COORDINATOR), ("workflow.xml", WORKFLOW))
        }
        orders = f"deploy.oozie {{\n  {head}\n  coordinators {{ {commands} }}\n}}\n"
        settings = {".conf": f'{VARIABLES}url: "{cluster.url}"\n', ".deploy.conf": orders}
        return self.commit({**jobs, **settings, **(files or {})})

    def deploy(self, *arguments):
        result = self.cli("deploy", *arguments)
        assert result.status == 0, result.err
        return result.out

    def refusal(self, *arguments, status=2):
        result = self.cli(*arguments)
        assert result.status == status, result.out + result.err
        return result.err

    def deploy_home(self, home=None):
        return DeployHome.deployed(home or home_of(self.root), None)

    def work_at(self, time, home=None):
        """Does what the scheduler would at that time, and gives the schedule's status."""
        now = datetime.fromisoformat(time)
        ScheduleWorker(self.deploy_home(home), "nightly", lambda: now).work()
        return status(self.deploy_home(home), "nightly", now)[0]

    def labels(self, base=None):
        table = millpond.load(self.root, base=base).sql("select label from out order by 1")
        return table.column(0).to_pylist()
