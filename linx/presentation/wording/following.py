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
    "cluster.to_pull": (
        "The run was on a cluster. Get its work with `linx loop pull`, before you go on with it.",
        "本次运行在集群上进行。请先用 `linx loop pull` 取回成果，然后才能继续。",
    ),
    "on_cluster.ending.stopped": ("Stopped on the cluster.", "已在集群上停止。"),
    "on_cluster.ending.out_of_recovery": (
        "Ended on the cluster: the engine kept failing.",
        "运行已在集群上结束：引擎持续出错。",
    ),
    "on_cluster.ending.out_of_time": (
        "Ended on the cluster, at the time limit.",
        "运行已在集群上结束：已到时间上限。",
    ),
    "on_cluster.ending.out_of_tokens": (
        "Ended on the cluster, at the token limit.",
        "运行已在集群上结束：已到 token 上限。",
    ),
    "on_cluster.ending.out_of_money": (
        "Ended on the cluster, at the cost limit, with the work kept.",
        "运行已在集群上结束：已到费用上限，已有工作均已保留。",
    ),
    "on_cluster.ending.cost_unknown": (
        "Ended on the cluster: an engine reports no cost, so --max-cost cannot hold.",
        "运行已在集群上结束：有引擎不报告费用，--max-cost 无法生效。",
    ),
    "on_cluster.ending.gate_red": (
        "Ended on the cluster: every task is accepted, but the gate fails.",
        "运行已在集群上结束：任务均已验收，但门禁命令未通过。",
    ),
    "on_cluster.ending.branch_changed": (
        "Ended on the cluster: another branch was checked out there.",
        "运行已在集群上结束：那里的分支被切换了。",
    ),
    "on_cluster.ending.not_published": (
        "Ended on the cluster: the work is kept there, and could not go to the forge.",
        "运行已在集群上结束：成果保存在那里，但未能发布到代码托管平台。",
    ),
    "on_cluster.ending.ci_pending": (
        "Ended on the cluster: all is pushed, and CI has not finished.",
        "运行已在集群上结束：已全部推送，但 CI 尚未完成。",
    ),
    "on_cluster.runs.stop_hint": (
        "Its workers end at once. The work so far is kept, and can be pulled.",
        "执行者会立即结束。已完成的工作会保留，之后可以取回。",
    ),
    "on_cluster.mail.gaveUp.next": (
        "Fix the cause on the workers, and get the work with `linx loop pull`.",
        "请在工作机上排除原因，并用 `linx loop pull` 取回成果。",
    ),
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
