"""What `linx worker` says, as `key: (English, Chinese)`."""

WORDS = {
    "serving.confined": (
        "{name} takes jobs of {cluster}, {jobs} at a time, in the sandbox. Engines: {engines}.",
        "{name} 开始接收 {cluster} 的作业，同时 {jobs} 个，在沙箱中运行。引擎：{engines}。",
    ),
    "serving.unconfined": (
        "{name} takes jobs of {cluster}, {jobs} at a time, with no sandbox. Engines: {engines}.",
        "{name} 开始接收 {cluster} 的作业，同时 {jobs} 个，不使用沙箱。引擎：{engines}。",
    ),
    "serving.leads": ("Leading the run {run}.", "正在主持运行 {run}。"),
    "serving.works": ("Working on {task} of the run {run}.", "正在处理运行 {run} 的 {task}。"),
    "serving.done": ("Finished the job {job}.", "作业 {job} 已完成。"),
    "serving.left": ("Left the job {job}: {cause}", "已交还作业 {job}：{cause}"),
    "serving.retrying": ("{cause} It is tried again.", "{cause} 稍后重试。"),
    "serving.draining": (
        "Finishing the attempts at hand. Send the signal again to hand them back now.",
        "正在完成手头的尝试。再次发送该信号可立即交还。",
    ),
}
