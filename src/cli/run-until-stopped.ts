import { redactSecrets } from '../common/redact';

/**
 * Exits with the code that `run` returns, even if sockets or timers remain. The first SIGTERM or
 * SIGINT aborts `signal`. A second terminates the process at once, which is as safe as a crash.
 */
export async function runUntilStopped(
  run: (signal: AbortSignal) => Promise<number | void>,
): Promise<never> {
  // The tail of a pod's output is copied to the job's status, so it must be redacted too.
  process.on('uncaughtException', (error) => {
    console.error(redactSecrets(`${error.stack}\n${error}`));
    process.exit(1);
  });
  const abortController = new AbortController();
  for (const name of ['SIGTERM', 'SIGINT']) process.once(name, () => abortController.abort());
  process.exit((await run(abortController.signal)) ?? 0);
}
