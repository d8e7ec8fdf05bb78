import { afterAll, expect, test } from 'vitest';
import { getLogLevel } from '../../src/common/log';

const { LOG_LEVEL = '' } = process.env;
afterAll(() => void Object.assign(process.env, { LOG_LEVEL }));

function parseLogLevel(value) {
  process.env.LOG_LEVEL = value;
  return getLogLevel('info');
}

test('LOG_LEVEL may be empty or uppercase, and an invalid value is reported with the valid ones', () => {
  expect(['', 'WARN', 'silent'].map(parseLogLevel)).toEqual(['info', 'warn', 'silent']);
  expect(() => parseLogLevel('verbose')).toThrow(
    /LOG_LEVEL is "verbose".* debug, info, warn, error/,
  );
});
