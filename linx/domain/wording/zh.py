"""The loop's words in Chinese. `en.py` has the same keys and the same facts."""

WORDS = {
    # Mail
    "mail.gaveUp.subject": "[linx] {project}：循环已停止（{failure_class}）",
    "mail.gaveUp.body": (
        "引擎持续出错，循环已停止。已完成的工作都已保留。\n"
        "排除原因后，再次运行同一条命令即可继续。\n\n"
        "仓库：{repo}\n运行目录：{run_dir}\n引擎：{engine}\n阶段：{phase}\n任务：{task}\n"
        "错误类别：{failure_class}\n重试次数：{retries}\n错误：{message}\n\n"
        "日志末尾：\n{log_tail}"
    ),
    "mail.approval.subject": "[linx] {project}：有一项操作等待批准",
    "mail.approval.body": (
        "仓库：{repo}\n任务：{task}\n请求：{request}\n到此时间仍无答复则拒绝：{expires}\n\n"
        "可在循环所在的终端、`linx loop watch` 或你的 Pod 中答复。"
    ),
    "mail.ended.subject": "[linx] {project}：运行结束，已完成 {done}/{total} 个任务",
    "mail.ended.body": (
        "仓库：{repo}\n状态：{state}\n已完成：{done}/{total}\n{message}\n\n"
        "运行 `linx loop report` 查看证据。"
    ),
    "mail.test.subject": "[linx] 测试邮件",
    "mail.test.body": "循环的邮件可以送达此地址。",
}
