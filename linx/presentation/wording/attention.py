"""Mail, and the list of what needs attention, as `key: (English, Chinese)`."""

WORDS = {
    # Mail
    "mail.gaveUp.subject": (
        "[linx] {project}: the loop stopped ({failure_class})",
        "[linx] {project}：循环已停止（{failure_class}）",
    ),
    "mail.gaveUp.next": (
        "Fix the cause, then run the same command again to go on.",
        "排除原因后，再次运行同一条命令即可继续。",
    ),
    "mail.gaveUp.body": (
        "The engine kept failing, so the loop stopped. Finished work is kept.\n"
        "{next}\n\n"
        "Repo: {repo}\nRun folder: {run_dir}\nEngine: {engine}\nPhase: {phase}\nTask: {task}\n"
        "Error class: {failure_class}\nRetries: {retries}\nError: {message}\n\n"
        "End of the log:\n{log_tail}",
        "引擎持续出错，循环已停止。已完成的工作都已保留。\n"
        "{next}\n\n"
        "仓库：{repo}\n运行目录：{run_dir}\n引擎：{engine}\n阶段：{phase}\n任务：{task}\n"
        "错误类别：{failure_class}\n重试次数：{retries}\n错误：{message}\n\n"
        "日志末尾：\n{log_tail}",
    ),
    "mail.approval.subject": (
        "[linx] {project}: an approval is waiting",
        "[linx] {project}：有一项操作等待批准",
    ),
    "mail.approval.body": (
        "Repo: {repo}\nTask: {task}\nRequest: {request}\nRefused if unanswered at: {expires}\n\n"
        "Answer where the loop runs, with `linx loop watch`, or in your Pod.",
        "仓库：{repo}\n任务：{task}\n请求：{request}\n到此时间仍无答复则拒绝：{expires}\n\n"
        "可在循环所在的终端、`linx loop watch` 或你的 Pod 中答复。",
    ),
    "mail.ended.subject": (
        "[linx] {project}: the run ended with {done} of {total} tasks done",
        "[linx] {project}：运行结束，已完成 {done}/{total} 个任务",
    ),
    "mail.ended.body": (
        "Repo: {repo}\nState: {state}\nDone: {done} of {total}\n{message}\n\n{attention}"
        "`linx loop report` shows the evidence.",
        "仓库：{repo}\n状态：{state}\n已完成：{done}/{total}\n{message}\n\n{attention}"
        "运行 `linx loop report` 查看证据。",
    ),
    "push.question": (
        "[linx] {project}: a question is waiting",
        "[linx] {project}：有一个问题等你回答",
    ),
    "push.several": (
        "[linx] {project}: {count} requests are waiting",
        "[linx] {project}：有 {count} 个请求等你答复",
    ),
    "push.deadline": ("Refused if unanswered in {left}.", "{left} 内无答复则拒绝。"),
    "push.more": ("and {count} more", "另有 {count} 项"),
    "push.gave_up": (
        "[linx] {project}: gave up, as {engine} kept failing",
        "[linx] {project}：{engine} 持续出错，已放弃",
    ),
    "push.test.title": ("[linx] Test notification", "[linx] 测试通知"),
    "push.test.body": ("Notifications from linx reach you here.", "linx 的通知可以送达此处。"),
    "mail.test.subject": ("[linx] Test mail", "[linx] 测试邮件"),
    "mail.test.body": ("Mail from the loop reaches this address.", "循环的邮件可以送达此地址。"),
    # The list of what needs attention. A kind of notice that has no sentence here is listed as its
    # progress line says it.
    "attention.more": ("likewise {names}", "同样情况还有 {names}"),
    "attention.more_items": (
        "{count} more of this kind, which --json lists",
        "另有 {count} 条同类事项，见 --json",
    ),
    "attention.run_failed": ("the run ended on an error: {detail}", "运行因错误而结束：{detail}"),
    "attention.passes_spent": (
        "the closing analyses are spent, and did not find the docs met. {detail}",
        "收尾复核次数已用尽，仍未确认文档目标达成。{detail}",
    ),
    "attention.work_missing": (
        "its work is not in the present files (another branch, a reset, a stash or a deletion): "
        "{detail}",
        "其成果不在当前文件中（切换分支、reset、stash 或删除）：{detail}",
    ),
    "attention.work_unknown": (
        "linx cannot tell whether the work is in the present files: {detail}",
        "无法判断成果是否在当前文件中：{detail}",
    ),
    "attention.failed": ("failed: {detail}", "失败：{detail}"),
    "attention.blocked": ("blocked: {detail}", "受阻：{detail}"),
    "attention.dispute_upheld": (
        "blocked until you correct a check, which the review agrees is wrong: {detail}",
        "受阻，复核认同验证命令有误，需要你来更正：{detail}",
    ),
    "attention.cycle": ("in a dependency cycle: {detail}", "处于循环依赖中：{detail}"),
    "attention.unknown_dependency": (
        "depends on an id that no task has: {detail}",
        "依赖不存在的任务：{detail}",
    ),
    "attention.half_done": (
        "interrupted, with unjudged work in your files; the next run goes on with it",
        "已中断，未经评定的改动仍在你的文件中；下次运行会接着处理",
    ),
    "attention.unverified": ("marked done, and nothing proves it", "被标记为完成，但没有证据"),
    "attention.task_removed": (
        "removed from the backlog, which waits for your next confirmation",
        "已从任务列表中删除，此修改需等你下次确认",
    ),
    "attention.edit_held": (
        "an edit that waits for your next confirmation took away: {detail}",
        "有修改去掉了以下内容，需等你下次确认：{detail}",
    ),
    "attention.tests_changed": (
        "a change to tests stands on the review's reason alone: {detail}",
        "对测试的改动仅凭复核给出的理由而保留：{detail}",
    ),
    "attention.checked": (
        "checked, not proven: the checks pass, but were not shown to fail without the change, "
        "or a check or the gate flaked or is red",
        "检查通过但未经证实：未能表明没有该改动时检查会失败，或有检查、门禁不稳定或未通过",
    ),
    "attention.reviewed": ("reviewed, not tested: there is no check", "已审查，未测试：没有检查"),
    "attention.refused": ("refused: {detail}", "请求被拒绝：{detail}"),
    "attention.warning": ("{detail}", "{detail}"),
    "attention.reopened": (
        "reopened, and not done again: {detail}",
        "已重新打开，尚未重做：{detail}",
    ),
    "attention.shelved": (
        "its changes are shelved, with any edits of yours made in them meanwhile; "
        "`git restore --source {detail} -- FILE` brings a file back",
        "其改动已搁置（含你在此期间的修改）；用 `git restore --source {detail} -- 文件` 可取回文件",
    ),
    "attention.gate_red": (
        "this command of the gate fails: {detail}",
        "该门禁命令未通过：{detail}",
    ),
    "attention.backlog_unreadable": (
        "the run could not read an edit of the backlog, and went on without it: {detail}",
        "运行时无法读取对任务列表的修改，已沿用之前的内容：{detail}",
    ),
}
