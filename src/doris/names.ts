import type { Capabilities } from './capabilities';

export interface TableName {
  database: string;
  table: string;
}

export function quoteName(name: string): string {
  return `\`${name.replaceAll('`', '``')}\``;
}

const ESCAPES: Record<string, string> = { '\0': '0', '\n': 'n', '\r': 'r' };

export function quoteText(text: string): string {
  return `'${text.replace(/[\\'\0\n\r]/g, (character) => `\\${ESCAPES[character] ?? character}`)}'`;
}

export function quoteTableName({ database, table }: TableName): string {
  return `${quoteName(database)}.${quoteName(table)}`;
}

/** Returns the same string for all names that refer to one table. */
export function normalizeTableName({ foldsTableNames }: Capabilities, table: string): string {
  return foldsTableNames ? table.toLowerCase() : table;
}

/** Returns why `name` is invalid for a `kind` in this Doris version, or `undefined` if valid. */
export function validateName(
  capabilities: Capabilities,
  kind: 'database' | 'table' | 'column',
  name: string,
): string | undefined {
  const violation =
    kind === 'column'
      ? validateColumnName(capabilities, name)
      : validateObjectName(capabilities, kind, name);
  return (
    violation &&
    `Doris ${capabilities.version} cannot name a ${kind} ${quoteName(name)}: ${violation}`
  );
}

function getLetterClass({ unicodeNames }: Capabilities): { range: string; description: string } {
  return unicodeNames
    ? { range: '\\p{L}', description: 'letters' }
    : { range: 'a-zA-Z', description: 'ASCII letters' };
}

/**
 * A load has the table name in its URL path, where these characters are not safe through a
 * redirect. A query reads `$` as the start of a system table's name.
 */
const UNADDRESSABLE_TABLE = /[\p{Cc}/\\%;+$]|^\.\.?$|_#TEMP#_/u;

function validateObjectName(
  capabilities: Capabilities,
  kind: 'database' | 'table',
  name: string,
): string | undefined {
  if (kind === 'table' && capabilities.unrestrictedNames) {
    return isValidUnrestrictedName(name, 64) && !UNADDRESSABLE_TABLE.test(name)
      ? undefined
      : 'the name must have at most 64 characters, must not end in a space, and must not contain ' +
          'a control character, "_#TEMP#_" or any of "/\\%;+$"';
  }
  const { range, description } = getLetterClass(capabilities);
  const punctuation = capabilities.punctuatedNames ? '_-' : '_';
  if (new RegExp(`^(?=[${range}])[${range}0-9${punctuation}]{1,64}$`, 'u').test(name))
    return undefined;
  return `the name must start with a letter and have at most 64 ${description}, digits or any of "${punctuation}"`;
}

/** Doris counts UTF-16 code units, as `length` does. */
function isValidUnrestrictedName(name: string, maxLength: number): boolean {
  return name.length <= maxLength && /\S$/.test(name);
}

/** Returns why the `columns` header of a load cannot name `column`, if it cannot. */
export function validateLoadColumn(capabilities: Capabilities, column: string): string | undefined {
  if (/\p{Cc}/u.test(column)) return 'a load cannot name a column with a control character';
  if (capabilities.dropsDottedColumns && column.includes('.'))
    return 'a load would skip a column with a dot in its name';
  return undefined;
}

function validateColumnName(capabilities: Capabilities, name: string): string | undefined {
  if (/^__DORIS_/i.test(name)) return 'the prefix __DORIS_ is reserved';
  const hasViewPrefix =
    /^mva?_/i.test(name) && capabilities.reservesViewPrefix && !capabilities.unrestrictedNames;
  if (hasViewPrefix) return 'the prefixes mv_ and mva_ are reserved';
  const loadProblem = validateLoadColumn(capabilities, name);
  if (loadProblem) return loadProblem;
  const { punctuatedNames, maxColumnName } = capabilities;
  if (capabilities.unrestrictedNames) {
    return isValidUnrestrictedName(name, maxColumnName)
      ? undefined
      : `the name must have at most ${maxColumnName} characters, and must not end in a space`;
  }
  const { range, description } = getLetterClass(capabilities);
  const firstCharacters = punctuatedNames ? '_0-9@/' : '_';
  const punctuation = punctuatedNames ? '_ .+/?@#$%^&*",:-' : '_';
  const pattern = `^[${range}${firstCharacters}][${range}0-9${punctuation}]{0,${
    maxColumnName - 1
  }}(?<! )$`;
  if (new RegExp(pattern, 'u').test(name)) return undefined;
  return (
    `the name must start with a letter or any of "${firstCharacters}" ` +
    `and have at most ${maxColumnName} ${description}, digits or any of "${punctuation}"`
  );
}
