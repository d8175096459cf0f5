"""The loop's words in English. `zh.py` has the same keys and the same facts."""

WORDS = {
    # Mail
    "mail.gaveUp.subject": "[linx] {project}: the loop stopped ({failure_class})",
    "mail.gaveUp.body": (
        "The engine kept failing, so the loop stopped. Finished work is kept.\n"
        "Mend the cause, then run the same command again to go on.\n\n"
        "Repo: {repo}\nRun folder: {run_dir}\nEngine: {engine}\nPhase: {phase}\nTask: {task}\n"
        "Error class: {failure_class}\nRetries: {retries}\nError: {message}\n\n"
        "End of the log:\n{log_tail}"
    ),
    "mail.approval.subject": "[linx] {project}: an approval is waiting",
    "mail.approval.body": (
        "Repo: {repo}\nTask: {task}\nRequest: {request}\nRefused if unanswered at: {expires}\n\n"
        "Answer where the loop runs, with `linx loop watch`, or in your Pod."
    ),
    "mail.ended.subject": "[linx] {project}: the run ended with {done} of {total} tasks done",
    "mail.ended.body": (
        "Repo: {repo}\nState: {state}\nDone: {done} of {total}\n{message}\n\n"
        "`linx loop report` shows the evidence."
    ),
    "mail.test.subject": "[linx] Test mail",
    "mail.test.body": "Mail from the loop reaches this address.",
}
