import { sleep } from '../../common/async';
import { describeError } from '../../common/errors';
import type { StoreOptions } from './job-store';
import { openStore } from './open-store';
import { renderStatus, renderTasks } from './render';

export interface ShowOptions extends StoreOptions {
  output: 'text' | 'json';
  watch?: boolean;
}

const WATCH_INTERVAL_MS = 2000;
const CLEAR_SCREEN = '\x1b[H\x1b[J';

export async function runStatusCommand(
  name: string | undefined,
  options: ShowOptions,
): Promise<void> {
  const store = await openStore(name, options);
  const readJob = async () => (await store.read()).job;
  await printOrWatch(readJob, (job) => renderStatus(job, Date.now()), options);
}

export async function runTasksCommand(
  name: string | undefined,
  options: ShowOptions,
): Promise<void> {
  const store = await openStore(name, options);
  await printOrWatch(async () => (await store.read()).tasks, renderTasks, options);
}

/** With `watch`, only a failure of the first read is fatal; later ones are printed. */
async function printOrWatch<Value>(
  read: () => Promise<Value>,
  render: (value: Value) => string,
  { output, watch }: ShowOptions,
): Promise<void> {
  const printValue = (value: Value) => {
    if (output === 'json') return console.log(JSON.stringify(value, null, watch ? 0 : 2));
    if (!watch) return console.log(render(value));
    console.log(process.stdout.isTTY ? CLEAR_SCREEN + render(value) : `${render(value)}\n`);
  };
  let lastJson = '';
  const printIfChanged = (value: Value) => {
    if (JSON.stringify(value) !== lastJson) printValue(value);
    lastJson = JSON.stringify(value);
  };
  printIfChanged(await read());
  while (watch) {
    await sleep(WATCH_INTERVAL_MS);
    await read().then(printIfChanged, (error) => console.error(`error: ${describeError(error)}`));
  }
}
