import functools
import os
import shutil
import subprocess
import sys

import pytest
from building import install_wheel
from real_bash import RealBash
from support import ROOT, Hook

OUTER_ENV = dict(os.environ)


@pytest.fixture(autouse=True, scope="session")
def scratch_home(tmp_path_factory):
    """Code that runs in the tests' own process must not see this machine's settings either."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME", "TAMA_AGENT_ID", "TAMA_SESSION_CONTROL_ROOT"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def installed(wheel, tmp_path_factory):
    """The command, installed from a freshly built wheel into an environment outside the checkout."""
    return install_wheel(wheel, tmp_path_factory.mktemp("venv"))


@pytest.fixture
def hook(installed, tmp_path):
    (tmp_path / "home").mkdir()
    return Hook([installed], tmp_path.resolve() / "home")


@pytest.fixture(scope="session")
def copy_of(tmp_path_factory):
    """Gives a copy of a project of cases, since runners also look in the folders above theirs."""
    return functools.cache(lambda project: shutil.copytree(project, tmp_path_factory.mktemp("copy") / "project", True))


@pytest.fixture(scope="session")
def bash(tmp_path_factory):
    return RealBash(tmp_path_factory.mktemp("bash"))


@pytest.fixture
def outer_env():
    """The environment that the tests were started in, for pip's settings alone."""
    return OUTER_ENV
