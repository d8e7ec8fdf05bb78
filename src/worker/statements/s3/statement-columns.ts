import { isSameName } from '../../../common/same-name';
import type { DorisTable } from '../../../doris/tables';
import { isName, readRowWiseSelect } from '../../../sql/select-shape';
import { isToken } from '../../../sql/tokenizer';
import { truncateText } from '../../host/reporter';
import type { JobStatement } from '../job-statement';
import { createFileError } from './format-planner';

/** Describes the columns that a statement reads from `S3()`, based on its SQL text. */
export class StatementColumns {
  /** Whether a `*` may expand to the columns of the files. */
  readonly hasStar: boolean;
  /** For `SELECT * FROM S3()` with no other item or table: the columns that it inserts into. */
  readonly starTargets: string[] | undefined;
  /** The highest N of the names `cN` that the statement reads, or 0. */
  readonly highestFieldNumber: number;
  /** Every identifier and keyword as first written, keyed by its lower-case form. */
  private readonly names: Map<string, string>;

  constructor(
    { parsed: { query, call, columns } }: JobStatement,
    target: DorisTable,
    partitionKeys: string[],
  ) {
    const names = query.filter(isName).map(({ text }) => text);
    this.names = new Map(names.reverse().map((name) => [name.toLowerCase(), name]));
    this.highestFieldNumber = query
      .filter((token, index) => isName(token) && !isToken(query[index - 1], 'AS'))
      .reduce((max, { text }) => Math.max(max, Number(/^c(\d{1,4})$/i.exec(text)?.[1] ?? 0)), 0);
    this.hasStar = query.some(
      (token, index) =>
        isToken(token, '*') &&
        ['SELECT', 'DISTINCT', 'ALL', ',', '.'].some((text) => isToken(query[index - 1], text)),
    );
    const select = readRowWiseSelect(query);
    const isPlainStar =
      partitionKeys.length === 0 &&
      typeof select !== 'string' &&
      select.items.length === 1 &&
      select.items.every((item) => item.kind === 'all' && item.except.length === 0) &&
      select.from[1]?.start === call.start &&
      !select.outerTokens.some((token) => ['JOIN', 'LATERAL', ','].some((x) => isToken(token, x)));
    this.starTargets = isPlainStar ? columns ?? target.columns.map(({ name }) => name) : undefined;
  }

  /** Returns `name` in the statement's letter case, or undefined if the statement does not have it. */
  findIdentifier(name: string): string | undefined {
    return this.names.get(name.toLowerCase());
  }

  /**
   * Returns the names whose order determines a mapping by position. `currentNames` replace the
   * `storedNames` of earlier files if they only add columns and `declaredNames` is as long.
   */
  chooseReferenceNames(
    storedNames: string[] | undefined,
    currentNames: string[],
    declaredNames = this.starTargets,
  ): string[] {
    if (storedNames === undefined) return currentNames;
    const keptNames = currentNames.filter((name) => includesName(storedNames, name));
    const canMapByPosition = declaredNames
      ? declaredNames.length === currentNames.length && !canPairByName(storedNames, declaredNames)
      : this.hasStar;
    return canMapByPosition && hasSameOrder(storedNames, keptNames) ? currentNames : storedNames;
  }
}

export const includesName = (names: string[], name: string): boolean =>
  names.some((other) => isSameName(other, name));

export const hasSameOrder = (names: string[], otherNames: string[]): boolean =>
  names.length === otherNames.length &&
  names.every((name, index) => isSameName(name, otherNames[index]));

/** Keeps the first of the names that differ only in letter case. */
export function deduplicateNames(names: string[]): string[] {
  const seen = new Set<string>();
  return names.filter((name) => !seen.has(name.toLowerCase()) && seen.add(name.toLowerCase()));
}

/** Whether one list contains the other, so that columns can be paired by name. */
export function canPairByName(fileNames: string[], columnNames: string[]): boolean {
  return (
    fileNames.length > 0 &&
    (fileNames.every((name) => includesName(columnNames, name)) ||
      columnNames.every((name) => includesName(fileNames, name)))
  );
}

/** A missing column is NULL, unless the file has a new name that may be that column, renamed. */
export function assertNoRenamedColumn(
  fileNames: string[],
  requiredNames: string[],
  knownNames: string[],
): void {
  const missingName = requiredNames.find((name) => !includesName(fileNames, name));
  if (missingName === undefined) return;
  const addedName = fileNames.find(
    (name) => !includesName([...requiredNames, ...knownNames], name),
  );
  if (addedName === undefined) return;
  throw createFileError(
    `It has no column ${JSON.stringify(missingName)} but a new column ` +
      `${JSON.stringify(
        truncateText(addedName, 60),
      )}. If that column was renamed, name both in spec.sql, ` +
      'as in coalesce(old_name, new_name).',
  );
}
