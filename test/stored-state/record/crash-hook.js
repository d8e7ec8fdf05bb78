// Preloaded into a worker. Kills it after the first write of its state file that satisfies
// CRASH_CONDITION, the source text of a function, before the worker can act on that write.
const fs = require('fs');

/** Merges the lines of a state file, as the worker does when it compacts the file. */
function readMergedState(file) {
  const lines = fs.readFileSync(file, 'utf8').trimEnd().split('\n');
  const changes = lines.map((line) => JSON.parse(line));
  return Object.assign({}, ...changes, { tasks: changes.flatMap(({ tasks = [] }) => tasks) });
}

async function installHook(condition, stateFile) {
  const handle = await fs.promises.open(__filename);
  const prototype = Object.getPrototypeOf(handle);
  await handle.close();
  for (const method of ['sync', 'datasync']) {
    const original = prototype[method];
    prototype[method] = async function () {
      await original.call(this);
      const state = fs.existsSync(stateFile) && readMergedState(stateFile);
      if (state?.catalog && condition(state.checkpoint, JSON.parse(state.catalog), state)) {
        process.kill(process.pid, 'SIGKILL');
      }
    };
  }
}

const { CRASH_CONDITION, CRASH_STATE_FILE } = process.env;
if (CRASH_CONDITION)
  void installHook(new Function(`return ${CRASH_CONDITION}`)(), CRASH_STATE_FILE);

module.exports = { readMergedState };
