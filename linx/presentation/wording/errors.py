"""Chinese for the errors that a tap on the web page can cause, as `English: Chinese`.

An error may come from a run's process or a cluster's worker, and then only its English sentence
arrives. So it is found by that sentence. A test checks that the source still has each of them.
"""

import re

from linx.presentation.wording import Language

ERRORS = {
    # What is asked for is not there
    "There is no request {id}. See what waits in the inbox.": "没有请求 {id}。请到待办中查看。",
    "There is no Thread {id}. See /threads, or `linx --resume`.": "没有对话 {id}。",
    "No address or device has the id {id}. See `linx web --list`.": (
        "没有地址或设备 {id}，可能已被撤销。"
    ),
    "No Task has the id {id}. {hint}": "没有任务 {id}。请重新加载页面。",
    "No Task of the run that is under way has the id {id}. {hint}": (
        "正在进行的运行中没有任务 {id}。"
    ),
    "{repo} is not on this machine. Do this where that folder is.": (
        "{repo} 不在这台机器上。请到该目录所在的机器上操作。"
    ),
    "{repo} was moved or deleted. If it was moved, run `linx loop status` in its new place, "
    "and linx finds it again.": (
        "{repo} 已被移动或删除。若是移动，请在新位置运行 `linx loop status`。"
    ),
    # The run
    "This run has ended already.": "这次运行已经结束。",
    "The run has ended. Give the command again, for the next run.": (
        "运行已经结束。请再操作一次，它会用于下一次运行。"
    ),
    "This run takes no instructions. Stop it, and try again.": "这次运行不接受指示。请停止后重试。",
    "Cannot reach the run's process: {cause}. Try again.": "无法连接运行的进程：{cause}。请重试。",
    "{who} has held the loop of {repo}. Follow it with `{watch}`, or end it with `{stop}`.": (
        "另一个进程正占用这个项目的循环。可用 `{watch}` 查看，或用 `{stop}` 结束。"
    ),
    # Steer, retry and skip
    "Say what to tell the worker: `{command}`.": "请填写要告诉执行者的内容。",
    "{id} is accepted, so no worker would hear that. To have it worked on again, "
    "use `{command}`.": "{id} 已验收，不会再有执行者收到。若要重做，请选择重试。",
    "{id} is at work. To tell its worker, use `{command}`.": (
        "{id} 正在进行，可以直接告诉它的执行者。"
    ),
    "{id} is accepted, so there is nothing to skip. To take its changes back, use `{command}`.": (
        "{id} 已验收，无法跳过。若要撤回它的改动，请选择撤销。"
    ),
    "A crash left the proven work of {id} half landed. Run the loop to finish that first.": (
        "崩溃导致 {id} 的成果只落地了一半。请先运行循环把它完成。"
    ),
    # Undo and redo. A `reason` is one of the sentences here.
    "Cannot undo {id}: {reason}": "无法撤销 {id}：{reason}",
    "Cannot redo {id}: {reason}": "无法恢复 {id}：{reason}",
    "{id} is not accepted, so there is nothing to undo. See `linx loop report`.": (
        "{id} 未被验收，没有可撤销的内容。"
    ),
    "{repo} is not under git, so it has no checkpoints. Edit it by hand.": (
        "{repo} 未使用 git，因此没有检查点。请手动修改。"
    ),
    "later work depends on it. First undo {ids}.": "后续任务依赖它。请先撤销 {ids}。",
    "later work changed the same lines of {paths}. First undo {ids}.": (
        "后续任务改动了 {paths} 的相同行。请先撤销 {ids}。"
    ),
    "the same lines of {paths} were edited since. Take those edits back first.": (
        "{paths} 的相同行此后被修改过。请先撤回那些修改。"
    ),
    "it is not undone, or was run since.": "它没有被撤销，或此后又运行过。",
    "it depends on {ids}, not done now. Run the loop instead.": (
        "它依赖的 {ids} 目前未完成。请改为运行循环。"
    ),
    "it has no checkpoints. Edit the files by hand.": "它没有检查点。请手动修改文件。",
    "a crash left the work of {ids} half done. Run the loop to finish it first.": (
        "崩溃导致 {ids} 只完成了一半。请先运行循环把它完成。"
    ),
    "an earlier undo or redo was cut short on {branch}. Run `linx loop status` there first.": (
        "之前在 {branch} 上的撤销或恢复被中断。请先在那里运行 `linx loop status`。"
    ),
    "Stopped rather than overwrite your edits to {paths}. Move them aside or take them back, "
    "then run the command again.": (
        "为免覆盖你对 {paths} 的修改，已停止。请先移走或撤回这些修改再试。"
    ),
    # Clusters
    "The run on the cluster {name} has ended. Bring it here with `{command}` first.": (
        "集群 {name} 上的运行已结束。请先用 `{command}` 取回。"
    ),
    "No worker of the cluster {name} has the run. What you asked is kept, and is done once one "
    "has: start one with `{command}`.{reason}": (
        "集群 {name} 上没有节点接手这次运行。你的操作已保留，接手后即会执行："
        "请用 `{command}` 启动一个。{reason}"
    ),
    "The server of the cluster {name} no longer has the run, so no worker goes on with it. "
    "Take it back with `{command}`.": (
        "集群 {name} 的服务器上已没有这次运行。请用 `{command}` 收回。"
    ),
    "{cause} What you asked was sent: `linx loop watch` shows what comes of it.{reason}": (
        "操作已发送，但尚无回应（{cause}）。可用 `linx loop watch` 查看结果。{reason}"
    ),
    " To take the run back now, use `{command}`.": "若要立即收回运行，请用 `{command}`。",
}


def error_in(language: Language, message: str) -> str:
    """Return an error's message in a language, or as it is if it has no translation."""
    for english, chinese in ERRORS.items() if language is Language.ZH else ():
        pattern = re.sub(r"\\{(\w+)\\}", r"(?P<\1>.*?)", re.escape(english))
        if found := re.fullmatch(pattern, message, re.DOTALL):
            facts = found.groupdict()
            return chinese.format(**facts | {"reason": error_in(language, facts.get("reason", ""))})
    return message
