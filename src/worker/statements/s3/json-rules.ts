import { quoteText } from '../../../doris/names';
import type { RowRule } from './format-planner';

// Each rule reads a line of a JSON file as `c1`.

/** A query drops most lines that it cannot parse, without an error or a count. */
export const INVALID_JSON_RULE: RowRule = {
  violation: "if(json_valid(c1) = 0 AND c1 NOT REGEXP '^\\\\s*$', 1, NULL)",
  isSkippable: true,
  description: 'invalid JSON. Each line must be one document.',
};

/** Doris drops a row that has none of `rawKeys`, in which all of `columns` would be NULL. */
export function createUnmatchedRowRule(rawKeys: string[], columns: string[]): RowRule {
  const conditions = rawKeys.map((key) => `instr(c1, ${quoteText(`"${key}"`)}) = 0`);
  return {
    // An empty object has no data to lose.
    violation: `if(instr(c1, '"') > 0 AND ${conditions.join(
      ' AND ',
    )} AND json_valid(c1) = 1, 1, NULL)`,
    isSkippable: true,
    nullColumns: columns,
    description:
      'none of the keys that the statement reads, and Doris would drop them. In spec.sql, read ' +
      'one of their keys, or omit them with a condition such as "WHERE id IS NOT NULL".',
  };
}

/** For a `key` that no sample has. Doris matches only that letter case, and reads another as NULL. */
export function createKeyCaseRule(key: string): RowRule {
  const buildKeyExistsCondition = (line: string, name: string) =>
    `jsonb_exists_path(jsonb_parse_error_to_null(${line}), ${quoteText(`$."${name}"`)})`;
  const lowerCaseKey = key.toLowerCase();
  const conditions = [
    // Most lines need no parsing.
    `instr(lower(c1), ${quoteText(`"${lowerCaseKey}"`)}) > 0`,
    buildKeyExistsCondition('lower(c1)', lowerCaseKey),
    `NOT ${buildKeyExistsCondition('c1', key)}`,
  ];
  return {
    violation: `if(${conditions.join(' AND ')}, 1, NULL)`,
    isSkippable: false,
    description: `the key "${key}" in another letter case. Write it in spec.sql as the file has it.`,
  };
}
