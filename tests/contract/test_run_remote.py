"""A cluster's git remote: chains of commits that carry texts and snapshots."""

import pytest

from linx.adapters.git.run_remote import GitRunRemote
from linx.domain.cluster import ClusterUnavailable, RefMoved, log_ref
from linx.domain.delivery.tree import TreeError
from tests.support.repos import ENV, git, make_repo

REF = log_ref("r")


@pytest.fixture
def repo(tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    return make_repo(tmp_path / "here", {"a.txt": "a\n", "entry": "of the project\n"})


def reach(folder, *, bare=False):
    return GitRunRemote(str(folder.parent / "remote.git"), folder, ENV, bare=bare)


async def test_a_chain_arrives_with_its_texts_snapshots_and_commits(repo, tmp_path):
    here, there = reach(repo), reach(tmp_path / "there", bare=True)
    head, tree = git(repo, "rev-parse", "HEAD", "HEAD^{tree}").split()
    first = await here.write({"entry": "一\n"}, [tree], commits=[head])
    second = await here.write({"entry": "two"}, [tree], parent=first)
    assert await there.fetch(REF) is None

    await here.push(REF, second)

    assert await there.fetch(REF) == second
    assert await there.read(second, "entry") == [(first, "一\n"), (second, "two")]
    assert await there.read(second, "entry", after=first) == [(second, "two")]
    await there.restore({"refs/linx/kept": tree, "refs/heads/main": tree})
    assert git(tmp_path / "there", "show", "refs/linx/kept:a.txt") == "a"
    assert git(tmp_path / "there", "for-each-ref", "refs/heads") == ""
    assert git(tmp_path / "there", "cat-file", "-t", head) == "commit"


async def test_a_text_over_the_limit_is_neither_written_nor_read(repo, monkeypatch):
    remote = reach(repo)
    written = await remote.write({"entry": "x" * 101}, [])
    monkeypatch.setattr("linx.adapters.git.run_remote.ENTRY_SIZE_LIMIT", 100)

    with pytest.raises(TreeError, match="101 bytes"):
        await remote.write({"entry": "x" * 101}, [])
    with pytest.raises(TreeError, match="101 bytes"):
        await remote.read(written, "entry")


async def test_of_two_pushes_after_one_commit_only_the_first_counts(repo):
    remote, extra = reach(repo), log_ref("extra")
    first = await remote.write({"entry": "1"}, [])
    ours, theirs = [await remote.write({"entry": text}, [], parent=first) for text in "23"]
    await remote.push(REF, theirs, delete=[extra])

    with pytest.raises(RefMoved):
        await remote.push(REF, ours, also=[extra])

    assert await remote.refs("refs/linx-runs/") == {REF: theirs}


async def test_a_remote_that_is_gone_is_unavailable(repo, tmp_path):
    (tmp_path / "remote.git").rename(tmp_path / "away")

    with pytest.raises(ClusterUnavailable, match="does not appear to be a git repository"):
        await reach(repo).fetch(REF)
