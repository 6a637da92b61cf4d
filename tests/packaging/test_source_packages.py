"""The sdist of `make dist`, and the repository itself, each installed in a clean environment."""

import tarfile
from pathlib import Path

from installs import ROOT, built, check_main_job, install, run


def test_the_sdist_does_the_main_job(tmp_path):
    check_main_job(install(built("*.tar.gz"), tmp_path / "environment"), tmp_path)


def test_the_repository_does_the_main_job(tmp_path):
    # A repository of its own holds the files as they are now, committed or not.
    git = ["git", f"--git-dir={tmp_path / 'headrace.git'}", f"--work-tree={ROOT}"]
    run(*git, "init", "--quiet", "--initial-branch=main")
    run(*git, "add", "--all", folder=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "--quiet", "--message=All")

    requirement = f"git+{(tmp_path / 'headrace.git').as_uri()}"
    check_main_job(install(requirement, tmp_path / "environment"), tmp_path)


def test_the_sdist_holds_nothing_that_was_built():
    with tarfile.open(built("*.tar.gz")) as archive:
        tops = {Path(name).parts[1] for name in archive.getnames()}

    assert {"CMakeLists.txt", "LICENSE", "docs", "tests"} <= tops
    assert not any(top.startswith(("build", "dist", ".venv")) for top in tops)
