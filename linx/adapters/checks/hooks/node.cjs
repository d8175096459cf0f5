// Writes the results of `node --test` to a journal, whose format `journals.py` gives.
//
// NODE_OPTIONS loads this into every node that a check starts. It listens to the runner's own
// stream of events, because one more `--test-reporter` would clash with the project's.
"use strict";

const { appendFileSync, existsSync, realpathSync } = require("fs");
const { resolve } = require("path");
const { env } = process;

// One of these is set while pytest, node, jest or vitest runs a project's tests.
const INSIDE_TESTS = ["LINX_TEST_JOURNAL", "NODE_TEST_CONTEXT", "JEST_WORKER_ID", "VITEST"];

function writerTo(journal) {
  return (kind, file = "", name = "") => {
    try {
      appendFileSync(journal, JSON.stringify([kind, file, name]) + "\n");
    } catch {
      // As under `--permission`. Reporting must not fail the tests.
    }
  };
}

// Calls `listener` with each event of the first stream of tests in this process.
function onTestEvent(listener) {
  const { Readable } = require("stream");
  const inherited = Object.getPrototypeOf(Readable.prototype);
  let tests;
  function emit(type, data) {
    if (typeof type === "string" && type.startsWith("test:")) {
      tests = tests || this;
      if (this === tests) listener(type, data);
    }
    return inherited.emit.apply(this, arguments);
  }
  const property = { value: emit, writable: true, configurable: true };
  Object.defineProperty(Readable.prototype, "emit", property);
}

function resultOf(type, test) {
  if (test.skip !== undefined && test.skip !== false && type === "test:pass") return "skipped";
  if ((test.todo !== undefined && test.todo !== false) || test.expectFailure) return "skipped";
  return type === "test:pass" ? "passed" : "failed";
}

function reportRun() {
  env.LINX_TEST_JOURNAL = `${env.LINX_TEST_JOURNALS}/${Date.now()}000000-${process.pid}`;
  env.LINX_TEST_JOURNAL_PID = process.pid;
  const write = writerTo(env.LINX_TEST_JOURNAL);
  const folder = process.cwd();
  const names = [];
  write("start");
  process.execArgv.forEach((word, at, words) => {
    const [option, value = words[at + 1]] = word.split(/=(.*)/);
    if (option === "--test-reporter-destination") write("junit", resolve(folder, value));
  });
  onTestEvent((type, test) => {
    if (type === "test:start") names.splice(test.nesting, Infinity, test.name);
    if (type === "test:plan" && test.nesting === 0) write("end");
    if (type !== "test:pass" && type !== "test:fail") return;
    const { type: kind, error } = test.details || {};
    const result = resultOf(type, test);
    // A suite counts only for a fault of its own, as in a hook.
    if (kind === "suite" && (result !== "failed" || error.failureType === "subtestsFailed")) return;
    const file = (test.file || "").startsWith("file:")
      ? require("url").fileURLToPath(test.file)
      : test.file || "";
    const isFile = test.nesting === 0 && resolve(folder, test.name) === file;
    const name = [...names.slice(0, test.nesting), test.name].join("::");
    write(result, file, isFile ? "" : name);
  });
}

function callers() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (_, frames) => frames, stackTraceLimit: 20 });
  const files = new Error().stack.map((frame) => frame.getFileName() || "");
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  return files
    .filter((file) => file !== __filename && !file.startsWith("node:internal/process/"))
    .map((file) => (file.startsWith("file:") ? require("url").fileURLToPath(file) : file));
}

// Node takes a file's exit code 0 for a pass, however few of its tests ran.
function reportEarlyExit() {
  const write = writerTo(env.LINX_TEST_JOURNAL);
  const file = existsSync(process.argv[1]) ? realpathSync(process.argv[1]) : "";
  let queued = 0;
  let ended = 0;
  let drained = false;
  onTestEvent((type) => {
    if (type === "test:enqueue") queued += 1;
    if (type === "test:pass" || type === "test:fail") ended += 1;
    if (type === "test:coverage" || type === "test:summary") drained = true;
  });
  process.on("beforeExit", () => (drained = true));
  const { reallyExit } = process;
  process.reallyExit = function (code) {
    const [caller = ""] = callers();
    const isScript = !process.moduleLoadList.includes("NativeModule test");
    const allRan = queued > 0 && ended >= queued;
    // A test file may end itself when it is done, and so may `--test-force-exit`.
    const byFile = caller === file && (isScript || allRan);
    const byRunner = caller.startsWith("node:internal/test_runner/");
    if (!drained && !byFile && !byRunner) write("cut", file);
    return reallyExit.apply(this, arguments);
  };
}

function hideFromTests() {
  const hooks = { NODE_OPTIONS: `--require=${JSON.stringify(__filename)}`, PYTHONPATH: __dirname };
  for (const [name, hook] of Object.entries(hooks)) {
    if (!(env[name] || "").includes(hook)) continue;
    const texts = [`${hook}/`, `${hook}:`, `${hook} `, hook];
    env[name] = texts.reduce((value, text) => value.split(text).join(""), env[name]);
    if (!env[name]) delete env[name];
  }
}

if (env.LINX_TEST_JOURNALS && require("worker_threads").isMainThread) {
  if (env.LINX_TEST_JOURNAL_PID === String(process.ppid) && env.NODE_TEST_CONTEXT) {
    reportEarlyExit();
    hideFromTests();
  } else if (process.execArgv.includes("--test") && !INSIDE_TESTS.some((name) => name in env)) {
    reportRun();
  }
}
