import pino from 'pino';
import { redactSecrets } from './redact';

const redactValue = (value: unknown) => (typeof value === 'string' ? redactSecrets(value) : value);

/** Returns the level in LOG_LEVEL, or `fallback` if it is unset. */
export function getLogLevel(fallback: pino.Level): string {
  const level = process.env.LOG_LEVEL?.toLowerCase() || fallback;
  const levels = [...Object.keys(pino.levels.values), 'silent'];
  if (levels.includes(level)) return level;
  throw new Error(`LOG_LEVEL is "${process.env.LOG_LEVEL}"; set it to one of ${levels.join(', ')}`);
}

/** JSON lines on standard error. Pass flat fields, and errors through `describeError`. */
export const log = pino(
  {
    level: getLogLevel('info'),
    base: undefined,
    timestamp: pino.stdTimeFunctions.isoTime,
    serializers: { msg: redactValue },
    formatters: {
      level: (level) => ({ level }),
      log: (fields) =>
        Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, redactValue(value)])),
    },
  },
  // A write error, such as a full disk, must not terminate the process. The next write retries.
  pino.destination({ dest: 2, sync: true }).on('error', () => undefined),
);
