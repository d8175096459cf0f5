"""What is said of a run on a cluster to those who follow it, as `key: (English, Chinese)`."""

WORDS = {
    "label.cluster": ("Cluster", "集群"),
    "state.waiting_for_worker": ("waiting for a worker", "等待工作机"),
    "runs.state.waiting_for_worker": ("waits for a worker", "等待工作机"),
    "cluster.handed_over": ("{name} was handed the run", "运行已交给 {name}"),
    "cluster.working": (
        "{name}, led by {lead}; workers: {workers}",
        "{name}，由 {lead} 主持；工作机：{workers}",
    ),
    "cluster.waiting": (
        "{name}, where no worker has the run now. If none is up, run `linx worker {name}`.",
        "{name}，目前没有工作机接手本次运行。如果都未启动，请用 `linx worker {name}` 启动一个。",
    ),
    "cluster.no_worker": (
        "{name}, where no worker is up. The run goes on once you start one: `linx worker {name}`.",
        "{name}，没有在线的工作机。用 `linx worker {name}` 启动一个后，运行会继续。",
    ),
    "cluster.lead_silent": (
        "{name}, where the lead, {lead}, has gone silent. Another worker takes over, if one is up.",
        "{name}，主持运行的 {lead} 已无响应。如有其他工作机在线，它会接手。",
    ),
    "cluster.unreachable": (
        "{name} is out of reach, so this is the run as it was last seen.",
        "无法连接 {name}，以下是最后一次看到的运行情况。",
    ),
    "cluster.lost": (
        "{name}, whose server no longer has the run. Take it back with `{command} pull --take`.",
        "{name}，服务器上已没有本次运行。可用 `{command} pull --take` 取回。",
    ),
    "cluster.ended": (
        "{name}, where the run has ended. `{command} pull` brings its work here.",
        "{name}，运行已在那里结束。用 `{command} pull` 把成果取回本机。",
    ),
    "cluster.last_worker": ("The last to see it said: {detail}", "最后一个工作机的说明：{detail}"),
    "cluster.session": (
        "A Session's work is on the cluster {name}. `linx --resume {id}` brings it back.",
        "有一个会话的工作在集群 {name} 上。用 `linx --resume {id}` 取回。",
    ),
    "cluster.stopped": ("Stopped on the cluster.", "已在集群上停止。"),
    "cluster.not_pulled": (
        "The run is on the cluster {name}. Its work comes into this folder with `{command} pull`.",
        "本次运行在集群 {name} 上。用 `{command} pull` 才会把成果取回本目录。",
    ),
    "cluster.away": (
        "The cluster {name} cannot be reached, so its latest requests may be missing.",
        "无法连接集群 {name}，因此可能看不到它最新的请求。",
    ),
    "cluster.answer_waits": (
        "No worker has this run now, so an answer has to wait for one.",
        "目前没有工作机接手本次运行，答复要等到有工作机时才会生效。",
    ),
    "cluster.on": ("on {name}", "在 {name} 上"),
    "cluster.report_elsewhere": (
        "The report and the work are on the machine that has {repo}.",
        "报告和成果请到 {repo} 所在的机器上获取。",
    ),
}
