"""The words of the loop's mail and set-up commands, each in English and in Chinese."""

WORDS = {
    # Set-up
    "init.added": ("Added to {folder}: {names}", "已在 {folder} 中添加：{names}"),
    "init.complete": ("{folder} has all its files.", "{folder} 的文件已齐全。"),
    "host.installed": (
        "{host}: installed in {folder}. Restart {host} to load it.",
        "{host}：已安装到 {folder}。重启 {host} 后生效。",
    ),
    "host.removed": ("{host}: removed from {folder}", "{host}：已从 {folder} 卸载"),
    "host.absent": ("{host}: was not installed", "{host}：未安装，无需卸载"),
    # Mail
    "mail.gaveUp.subject": (
        "[linx] {project}: the loop stopped ({failure_class})",
        "[linx] {project}：循环已停止（{failure_class}）",
    ),
    "mail.gaveUp.body": (
        "The engine kept failing, so the loop stopped. Finished work is kept.\n"
        "Mend the cause, then run the same command again to go on.\n\n"
        "Repo: {repo}\nRun folder: {run_dir}\nEngine: {engine}\nPhase: {phase}\nTask: {task}\n"
        "Error class: {failure_class}\nRetries: {retries}\nError: {message}\n\n"
        "End of the log:\n{log_tail}",
        "引擎持续出错，循环已停止。已完成的工作都已保留。\n"
        "排除原因后，再次运行同一条命令即可继续。\n\n"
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
        "Repo: {repo}\nState: {state}\nDone: {done} of {total}\n{message}\n\n"
        "`linx loop report` shows the evidence.",
        "仓库：{repo}\n状态：{state}\n已完成：{done}/{total}\n{message}\n\n"
        "运行 `linx loop report` 查看证据。",
    ),
    "mail.test.subject": ("[linx] Test mail", "[linx] 测试邮件"),
    "mail.test.body": ("Mail from the loop reaches this address.", "循环的邮件可以送达此地址。"),
}
