// Writes the results of `node --test` to a journal, whose format `results.py` gives.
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
      // The disk may be full. Reporting must not fail the tests.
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

function pathOf(file) {
  return file.startsWith("file:") ? require("url").fileURLToPath(file) : file;
}

function resultOf(type, test) {
  const has = (mark) => test[mark] !== undefined && test[mark] !== false;
  if (has("todo")) return "skipped";
  if (type === "test:fail") return "failed";
  return has("skip") || has("expectFailure") ? "skipped" : "passed";
}

// Runs in the process of `node --test` itself.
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
    const file = test.linxFile || pathOf(test.file || "");
    delete test.linxFile;
    const { type: kind, error } = test.details || {};
    const result = resultOf(type, test);
    // A suite counts only for a fault of its own, as in a hook.
    if (kind === "suite" && (result !== "failed" || error.failureType === "subtestsFailed")) return;
    const isFile = test.nesting === 0 && resolve(folder, test.name) === file;
    const name = [...names.slice(0, test.nesting), test.name].join("::");
    write(result, file, isFile ? "" : name);
  });
}

function callers() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  if (Object.isFrozen(Error)) return [];
  Object.assign(Error, { prepareStackTrace: (_, frames) => frames, stackTraceLimit: 20 });
  const files = new Error().stack.map((frame) => frame.getFileName() || "");
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  return files
    .filter((file) => file !== __filename && !file.startsWith("node:internal/process/"))
    .map(pathOf);
}

// Runs in the process of one test file. Node takes its exit code 0 for a pass, however few of its
// tests ran.
function watchTestFile() {
  const write = writerTo(env.LINX_TEST_JOURNAL);
  const file = existsSync(process.argv[1]) ? realpathSync(process.argv[1]) : "";
  let queued = 0;
  let ended = 0;
  let drained = false;
  onTestEvent((type, test) => {
    if (type === "test:enqueue") queued += 1;
    if (type !== "test:pass" && type !== "test:fail") return;
    ended += 1;
    // Node names the file that called `test`, which may be a helper of many test files.
    test.linxFile = file;
  });
  process.on("beforeExit", () => (drained = true));
  const { reallyExit } = process;
  process.reallyExit = function (code) {
    const [caller = ""] = callers();
    const isScript = !process.moduleLoadList.includes("NativeModule test");
    const allRan = queued > 0 && ended >= queued;
    // A test file may end itself when it is done, and so may `--test-force-exit` or a framework.
    const byFile = caller === file && (isScript || allRan);
    const byRunner =
      caller.startsWith("node:internal/test_runner/") ||
      (isScript && caller.includes("/node_modules/"));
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
    watchTestFile();
    hideFromTests();
  } else if (process.execArgv.includes("--test") && !INSIDE_TESTS.some((name) => name in env)) {
    reportRun();
  }
}

// Coverage reports leave out a script whose address is no file.
//# sourceURL=linx:hook
