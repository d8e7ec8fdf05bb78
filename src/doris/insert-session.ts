import type { Capabilities } from './capabilities';
import type { SessionOptions } from './doris';

/** The same timeout as Doris's built-in streaming jobs use. */
const TIMEOUT_SECONDS = '1800';
/** Added to the client timeout, so that Doris reports its own timeout first. */
const RESPONSE_MARGIN_SECONDS = 60;

export const toLowerCaseKeys = (session: Record<string, string> = {}) =>
  Object.fromEntries(Object.entries(session).map(([name, value]) => [name.toLowerCase(), value]));

/** Returns whether an INSERT with the variables in `session` may filter rows. */
export function isLenientSession(session: Record<string, string> = {}): boolean {
  const userVariables = toLowerCaseKeys(session);
  // Doris ignores the ratio in strict mode, so a positive ratio implies non-strict mode.
  return userVariables.enable_insert_strict === undefined
    ? Number(userVariables.insert_max_filter_ratio ?? 0) > 0
    : /^(false|off|0)$/i.test(userVariables.enable_insert_strict);
}

/** Returns the maximum ratio of invalid rows for an INSERT with the variables in `session`. */
export function getMaxFilterRatio(session: Record<string, string>): number {
  return isLenientSession(session)
    ? Number(toLowerCaseKeys(session).insert_max_filter_ratio ?? 1)
    : 0;
}

/** Returns INSERT options in the strictest mode that Doris supports. `session` overrides them. */
export function createInsertSessionOptions(
  capabilities: Capabilities,
  database: string | undefined,
  session: Record<string, string> = {},
): SessionOptions {
  const userVariables = toLowerCaseKeys(session);
  const isLenient = isLenientSession(session);
  const defaults = Object.entries({
    query_timeout: TIMEOUT_SECONDS,
    insert_timeout: TIMEOUT_SECONDS,
    enable_insert_strict: String(!isLenient),
    // Otherwise Doris truncates a string that is too long for its column.
    enable_insert_value_auto_cast: 'false',
    enable_strict_cast: String(!isLenient),
  }).filter(([name]) => capabilities.variables.has(name));
  const variables = { ...Object.fromEntries(defaults), ...userVariables };
  const timeouts = [variables.query_timeout, variables.insert_timeout].map(
    (text) => Number(text) || 0,
  );
  return { database, variables, timeoutSeconds: Math.max(...timeouts) + RESPONSE_MARGIN_SECONDS };
}
