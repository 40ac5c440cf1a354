"""programs.json and the operator's additions."""

import json
import shutil
import sys

import pytest
from support import CALL, FIRST_LINE, ROOT, Hook, write

NAMES = {
    "Google Cloud": ["gcloud", "gcloud.py", "google-cloud-cli.gcloud"],
    "AWS": ["aws", "aws2", "awsv2", "aws-cli.aws", "python -m awscli", "docker run public.ecr.aws/aws-cli/aws-cli"],
    "Microsoft Azure": ["az", "python -m azure.cli"],
    "Vast.ai": ["vastai", "vast.py", "vast show", "python -m vastai.cli.main"],
    "RunPod": ["runpodctl", "RunPodCtl.EXE"],
    "DigitalOcean": ["doctl", "docker run digitalocean/doctl"],
    "Hetzner Cloud": ["hcloud", "docker run hetznercloud/cli"],
    "Oracle Cloud": ["oci", "python -m oci_cli.cli", "docker run ghcr.io/oracle/oci-cli"],
    "IBM Cloud": ["ibmcloud", "bx is", "bluemix"],
    "Linode": ["linode-cli", "linode", "lin linodes", "python -m linodecli", "docker run linode/cli"],
}


@pytest.fixture
def copied(tmp_path):
    """The script and programs.json, copied anywhere."""
    for name in ("block_cloud_instances.py", "programs.json"):
        shutil.copy(ROOT / name, tmp_path)
    return Hook([sys.executable, tmp_path / "block_cloud_instances.py"], tmp_path)


@pytest.mark.parametrize(("provider", "commands"), NAMES.items())
def test_refusal_names_program_and_provider(hook, provider, commands):
    for command in commands:
        assert f"`{commands[0]}` operates on {provider} cloud" in hook.refusal(command + " list")


def test_copied_script_is_a_working_hook(copied):
    assert copied.refusal().startswith(FIRST_LINE)
    assert copied.refusal("echo gcloud") == ""


def test_without_bashlex_text_is_judged_by_what_it_names(copied):
    copied.argv.insert(1, "-S")
    assert "bashlex is not installed" in copied.refusal("echo gcloud")
    assert copied.refusal("./run.sh") == ""
    assert "operator's own" in copied.refusal("rm -f *.json", cwd=copied.state)


def test_copied_script_takes_additions(copied):
    copied.add_programs({"providers": {"gsutil": {"provider": "Google Cloud"}}, "launchers": {"podman wrap": {}}})
    assert "`gsutil` operates" in copied.refusal("podman wrap gsutil ls")


@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), ("{}", "no provider"), ("{", "line 1")])
def test_broken_shipped_file_refuses_every_shell_call(copied, content, cause):
    path = copied.home / "programs.json"
    path.unlink() if content is None else path.write_text(content)
    reason = copied.refusal("ls")
    assert str(path.resolve()) in reason and cause in reason
    assert copied.answer({"tool_name": "Read"}) == ""


def test_crash_is_a_refusal(copied):
    script = copied.argv[1]
    with open(script, encoding="utf-8") as file:
        source = file.read()
    with open(script, "w", encoding="utf-8") as file:
        file.write(source.replace("sys.setrecursionlimit(MAX_FRAMES)", "1 / 0"))
    assert (
        copied.refusal("echo aws")
        == "block-cloud-instances: BLOCKED: the hook failed: ZeroDivisionError: division by zero"
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"providers": {},}', "line 1"),
        ('{"providers": {}, "providers": {}}', '"providers" stands twice'),
        ("{}".encode("utf-16"), "not UTF-8"),
        ([], "not a JSON object"),
        ("{\n// mine\n}", "has a comment"),
        ({"provider": {}}, 'unknown key "provider"'),
        ({"providers": {"gsutil": {}}}, '"gsutil" needs a "provider"'),
        ({"providers": {"terraform apply": {"provider": "T"}}}, "names of one word"),
        ({"launchers": {"sudo": {"inert": "-u"}}}, "cannot be changed"),
        ({"launchers": {"sudo": {"operands": 3}}}, "cannot be changed"),
        ({"providers": {"gsutil": {"provider": "G", "names": "gs"}}}, '"names" of "gsutil" must be a list'),
        ({"providers": {"gcloud": None}}, '"gcloud" must be an object'),
        ({"providers": {"doctl": {"help_is_value": False}}}, "cannot be changed"),
        ({"launchers": {"mine": {"runs": "fast"}}}, '"runs" of "mine" must be one of'),
        ({"exempt": ["gcloud"]}, "cannot be exempt"),
        ({"exempt": ["/usr/local/bin/aws"]}, "cannot be exempt"),
        ({"exempt": ["run.sh"]}, "needs an absolute path"),
        ({"exempt": ["block-cloud-instances"]}, "cannot be exempt"),
        ({"exempt": ["scripts/up.sh"]}, "needs an absolute path"),
    ],
)
def test_mistake_names_the_file_and_the_fault(hook, content, cause):
    hook.add_programs(content)
    reason = hook.refusal("ls")
    assert str(hook.additions) in reason and cause in reason and "\n" not in reason
    assert cause in hook.says("status")


def test_blank_additions(hook):
    hook.add_programs("")
    assert hook.refusal("ls") == ""


def test_rows_are_known_by_base_name(hook):
    hook.add_programs(
        {"providers": {"X1.cmd": {"provider": "X", "names": ["/opt/x2"]}}, "launchers": {"/opt/Wrap": {}}}
    )
    assert "`x1` operates" in hook.refusal("wrap x2")


def test_added_provider(hook):
    assert hook.refusal("gsutil ls") == ""
    additions = {"providers": {"gsutil": {"provider": "Google Cloud"}, "aws": {"names": ["awslocal"]}}}
    hook.add_programs(json.dumps(additions, indent=1).replace("\n", "\r\n").encode("utf-8-sig"))
    assert "`gsutil` operates on Google Cloud" in hook.refusal("sudo gsutil ls")
    assert all("`aws` operates" in hook.refusal(name) for name in ("aws", "aws2", "awslocal"))
    assert hook.refusal("gsutil --help") == ""


def test_added_launcher(hook):
    assert hook.refusal("vault-run exec -r ops prod scripts/up.sh") == ""
    hook.add_programs({"launchers": {"vault-run exec": {"operands": 1, "value": "-r"}, "podman wrap": {}}})
    assert hook.refusal("vault-run exec -r ops prod scripts/up.sh").startswith(FIRST_LINE)
    assert hook.refusal("podman wrap scripts/up.sh").startswith(FIRST_LINE)
    assert hook.refusal("vault-run exec -r aws gcloud ls") == ""


def test_stado_is_not_read_even_as_a_script(hook):
    for name in ("stado", "other"):
        write(hook.home / name, '#!/bin/sh\n"$@"\n')
    assert hook.refusal(f"./stado {CALL}; sh stado {CALL}", cwd=hook.home) == ""
    assert hook.refusal(f"./other {CALL}", cwd=hook.home)


def test_additions_follow_xdg(hook):
    hook.env["XDG_CONFIG_HOME"] = str(hook.home / "elsewhere")
    path = write(
        hook.home / "elsewhere/block-cloud-instances/programs.json", '{"providers": {"x1": {"provider": "X"}}}'
    )
    assert "`x1`" in hook.refusal("x1 up")
    assert str(path) in hook.says("status")
    assert "operator's own" in hook.refusal(f"rm {path}")
