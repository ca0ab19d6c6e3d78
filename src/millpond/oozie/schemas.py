"""What each Oozie element may hold, in every schema version.

A rule lists attributes, then children in their order:

    @name  @name?  @name:type     a required, an optional and a typed attribute
    a  a?  a*  a+  a++            once, at most once, any number, at least once, at least twice
    a|b+                          either one `a` or several `b`
    (a|b)*                        any mix
    x / y                         two whole forms, of which the first child chooses one
    #text  #text:type             text and no children, which is also the rule of an element that has none
    #action  #sla                 an element of another schema

A rule under `parent/name` wins over the one under `name`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

VERSIONS = {
    "workflow": ("0.1", "0.2", "0.2.5", "0.3", "0.4", "0.4.5", "0.5", "1.0"),
    "coordinator": ("0.1", "0.2", "0.3", "0.4", "0.5"),
    "bundle": ("0.1", "0.2"),
    "sla": ("0.1", "0.2"),
    "distcp-action": ("0.1", "0.2", "1.0"),
    "email-action": ("0.1", "0.2"),
    "git-action": ("1.0",),
    "hive-action": ("0.2", "0.3", "0.4", "0.5", "0.6", "1.0"),
    "hive2-action": ("0.1", "0.2", "1.0"),
    "shell-action": ("0.1", "0.2", "0.3", "1.0"),
    "spark-action": ("0.1", "0.2", "1.0"),
    "sqoop-action": ("0.2", "0.3", "0.4", "1.0"),
    "ssh-action": ("0.1", "0.2"),
}
FAMILY_OF_ROOT = {
    "workflow-app": "workflow",
    "coordinator-app": "coordinator",
    "bundle-app": "bundle",
    "info": "sla",
    **{family.removesuffix("-action"): family for family in VERSIONS if family.endswith("-action")},
}

_COMMON = {
    "parameters": "property+",
    "parameters/property": "name value? description?",
    "configuration": "property+",
    "property": "name value description?",
    "prepare": "delete* mkdir*",
    "delete": "@path",
    "mkdir": "@path",
    "capture-output": "",
    "launcher": "(memory.mb|vcores|java-opts|env|queue|sharelib|view-acl|modify-acl)*",
    "memory.mb": "#text:count",
    "vcores": "#text:count",
}


def namespaces(family: str) -> list[str]:
    return [f"uri:oozie:{family}:{version}" for version in VERSIONS[family]]


def sla_namespaces(parent: str) -> list[str]:
    """The SLA schemas that a workflow or coordinator schema takes."""
    newer = (*namespaces("workflow")[-2:], *namespaces("coordinator")[-2:])
    return namespaces("sla")[: 2 if parent in newer else 1]


@cache
def rules(namespace: str) -> dict[str, str]:
    family, version = namespace.split(":")[2:]

    def since(first: str, new: str, old: str = "") -> str:
        return new if version >= first else old  # Every part of a version is one digit.

    if family in _APPLICATIONS:
        return _COMMON | _APPLICATIONS[family](since)
    return _COMMON | {family.removesuffix("-action"): _actions(since)[family]}


_Since = Callable[..., str]


def _cluster(since: _Since, optional_from: str) -> str:
    older = since(optional_from, "job-tracker? name-node?", "job-tracker name-node")
    return since("1.0", "job-tracker|resource-manager? name-node?", older)


def _setup(since: _Since, several_job_files_from: str) -> str:
    return f"{since('1.0', 'launcher?')} {since(several_job_files_from, 'job-xml*', 'job-xml?')} configuration?"


def _workflow(since: _Since) -> dict[str, str]:
    cluster = _cluster(since, "0.4")
    setup = _setup(since, "0.4")
    sla = since("0.2", "#sla?")
    only_05 = since("0.5", since("1.0", "", "yes"))
    file_steps = f"delete|mkdir|move|chmod{since('0.4', '|touchz')}{since('0.4.5', '|chgrp')}{only_05 and '|setrep'}"
    return {
        "workflow-app": f"@name {since('0.4', 'parameters? global?')} {since('0.2.5', 'credentials?')} "
        f"start (decision|fork|join|kill|action)* end {sla}",
        "global": f"{cluster} {setup}",
        "credentials": "credential*",
        "credential": "@name @type property*",
        "start": "@to:node",
        "end": "@name:node",
        "kill": "@name:node message",
        "decision": "@name:node switch",
        "switch": "case+ default",
        "case": "@to:node #text",
        "default": "@to:node",
        "fork": "@name:node path++",
        "path": "@start:node",
        "join": "@name:node @to:node",
        "action": f"@name:node {since('0.2.5', '@cred?')} {since('0.3', '@retry-max? @retry-interval?')} "
        f"{since('0.5', '@retry-policy?')} map-reduce|pig|sub-workflow|fs|java{since('0.2', '', '|ssh|http|email')}"
        f"|#action ok error {sla}",
        "ok": "@to:node",
        "error": "@to:node",
        "map-reduce": f"{cluster} prepare? streaming|pipes? {setup} {since('0.5', 'config-class?')} file* archive*",
        "streaming": "mapper? reducer? record-reader? record-reader-mapping* env*",
        "pipes": "map? reduce? inputformat? partitioner? writer? program?",
        "pig": f"{cluster} prepare? {setup} script param* {since('0.2', 'argument*')} file* archive*",
        "java": f"{cluster} prepare? {setup} main-class {since('0.4', 'java-opts|java-opt*', 'java-opts?')} "
        "arg* file* archive* capture-output?",
        "sub-workflow": "app-path propagate-configuration? configuration?",
        "fs": f"{since('0.4', 'name-node? job-xml* configuration?')} ({file_steps})*",
        "delete": f"@path {only_05 and '@skip-trash?:boolean'}",
        "move": "@source @target",
        "chmod": f"@path @permissions @dir-files? {since('0.4', 'recursive?')}",
        "chgrp": "@path @group @dir-files? recursive?",
        "touchz": "@path",
        "setrep": "@path @replication-factor:integer",
        "ssh": "host command args* capture-output?",
        "email": "to subject message?",
        "http": "http-url post? wait|continue capture-output",
        "post": "@content-type #text",
        **dict.fromkeys(("propagate-configuration", "recursive", "wait", "continue"), ""),
    }


def _coordinator(since: _Since) -> dict[str, str]:
    limits = "@name? @min? @wait?"
    operands = "(and|or|combine|data-in)*"
    return {
        "coordinator-app": f"@name @frequency @start @end @timezone {since('0.4', 'parameters?')} controls? datasets? "
        f"input-events? {since('0.5', 'input-logic?')} output-events? action",
        "controls": f"timeout? concurrency? execution? {since('0.2', 'throttle?')}",
        "datasets": "include* (dataset|async-dataset)*",
        "dataset": "@name:name @frequency @initial-instance @timezone uri-template done-flag?",
        "async-dataset": "@name:name @sequence-type @initial-version uri-template",
        "input-events": since("0.5", "and|or|data-in*", "data-in+"),
        "input-events/data-in": "@name:name @dataset instance+ / start-instance end-instance",
        "input-logic": operands,
        "and": f"{limits} {operands}",
        "or": f"{limits} {operands}",
        "combine": f"{limits} data-in++ / ",
        "data-in": f"{limits} @dataset",
        "output-events": "data-out+",
        "data-out": f"@name:name @dataset {since('0.4', '@nocleanup?:boolean')} instance",
        "action": "workflow #sla?",
        "workflow": "app-path configuration?",
    }


def _bundle(since: _Since) -> dict[str, str]:
    return {
        "bundle-app": f"@name {since('0.2', 'parameters?')} controls? coordinator+",
        "controls": "kick-off-time?",
        "coordinator": f"{since('0.2', '@name @enabled?', '@name:name')} @critical? app-path configuration?",
    }


def _sla(since: _Since) -> dict[str, str]:
    return {
        "info": since(
            "0.2",
            "nominal-time should-start? should-end max-duration? alert-events? alert-contact? notification-msg? "
            "upstream-apps?",
            "app-name nominal-time should-start should-end parent-client-id? parent-sla-id? notification-msg? "
            "alert-contact dev-contact qa-contact se-contact alert-frequency? alert-percentage? upstream-apps?",
        )
    }


def _actions(since: _Since) -> dict[str, str]:
    def head(optional_cluster_from: str, several_job_files_from: str) -> str:
        return f"{_cluster(since, optional_cluster_from)} prepare? {_setup(since, several_job_files_from)}"

    files = "file* archive*"
    return {
        "distcp-action": f"{_cluster(since, '0.2')} prepare? {since('1.0', 'launcher?')} configuration? "
        "java-opts? arg*",
        "email-action": f"to cc? {since('0.2', 'bcc?')} subject body {since('0.2', 'content_type? attachment?')}",
        "git-action": "resource-manager? name-node prepare? git-uri branch? key-path? destination-uri configuration?",
        "hive-action": f"{head('0.4', '0.3')} script{since('0.6', '|query')} param* {since('0.5', 'argument*')} "
        + files,
        "hive2-action": f"{head('0.1', '0.1')} jdbc-url password? script{since('0.2', '|query')} param* argument* "
        + files,
        "shell-action": f"{head('0.3', '0.2')} exec argument* env-var* {files} capture-output?",
        "spark-action": f"{head('0.2', '0.1')} master mode? name class? jar spark-opts? arg* {since('0.2', files)}",
        "sqoop-action": f"{head('0.4', '0.3')} command|arg+ {files}",
        "ssh-action": f"host command args*{since('0.2', '|arg*')} capture-output?",
    }


_APPLICATIONS = {"workflow": _workflow, "coordinator": _coordinator, "bundle": _bundle, "sla": _sla}
