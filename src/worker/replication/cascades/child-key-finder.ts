import type { ForeignKeys, RowKey } from '../../../cdc/source';
import { getKeyColumns, createKeyProjection } from '../../../cdc/row-key';
import type { CapturedColumn, SourceColumn } from '../../../cdc/table';
import { splitIntoChunks } from '../../../common/chunks';
import { buildTupleCondition, getMaxTupleCount, KeyColumn, readKeyPage } from '../../../doris/keys';
import { quoteTableName, quoteName, quoteText, TableName } from '../../../doris/names';
import { resolveStoredType } from '../../../doris/types';
import type { ActiveTable } from '../active-tables';
import type { Doris } from '../../../doris/doris';
import type { CascadeBoundary } from './cascade-boundary';

const KEYS_PER_PAGE = 20_000;
const VALUES_PER_SOURCE_QUERY = 500;
const TEXTS_PER_COMPARISON = 1000;

const NON_PRINTABLE_ASCII_PATTERN = '[^ -~]';
/** Some language collations treat these letters as equal, besides ignoring case and padding. */
const EQUIVALENT_LETTERS = Object.entries({ j: 'i', y: 'i', v: 'u' });

export interface MatchedColumn {
  column: CapturedColumn;
  isCollated: boolean;
}

export type KeyHandler = (keys: RowKey[]) => Promise<void>;

/** Finds the keys of child rows by their foreign key values, one page at a time. */
export class ChildKeyFinder {
  constructor(private readonly doris: Doris, private readonly foreignKeys: ForeignKeys) {}

  /** May emit extra keys and duplicates. */
  async findKeysInDoris(
    boundary: CascadeBoundary,
    table: ActiveTable,
    columns: MatchedColumn[],
    values: RowKey[],
    handleKeys: KeyHandler,
  ): Promise<void> {
    const { doris } = this;
    const key = getKeyColumns(table.writer.captured).map((column) => this.toKeyColumn(column));
    for (const name of table.writer.destinations) {
      for (const chunk of splitIntoChunks(values, getMaxTupleCount(columns.length))) {
        await boundary.waitUntilPublished();
        for (const condition of await this.buildConditions(table, name, columns, chunk)) {
          for (let after: RowKey | undefined; ; ) {
            const keys = await readKeyPage(doris, name, key, after, KEYS_PER_PAGE, condition);
            if (keys.length > 0) await handleKeys(keys);
            if (keys.length < KEYS_PER_PAGE) break;
            after = keys[keys.length - 1];
          }
        }
      }
    }
  }

  async findKeysInSource(
    { writer: { captured } }: ActiveTable,
    columns: SourceColumn[],
    values: RowKey[],
    handleKeys: KeyHandler,
  ): Promise<void> {
    const keysOnly = createKeyProjection(captured.source, getKeyColumns(captured));
    for (const chunk of splitIntoChunks(values, VALUES_PER_SOURCE_QUERY)) {
      const keys: RowKey[] = [];
      let pendingHandler: Promise<void> = Promise.resolve();
      const flushKeys = () => {
        const page = keys.splice(0);
        return (pendingHandler = pendingHandler.then(() =>
          page.length > 0 ? handleKeys(page) : undefined,
        ));
      };
      try {
        await this.foreignKeys.readMatchingRows(keysOnly, columns, chunk, {
          upsert: (encoder, row) => {
            const key = encoder.getKeyValues(row);
            // Doris cannot store a row without a valid key.
            if (key.every((value) => typeof value === 'string')) keys.push(key as string[]);
          },
          checkBackPressure: () => (keys.length >= KEYS_PER_PAGE ? flushKeys() : undefined),
        });
      } finally {
        await pendingHandler;
      }
      await flushKeys();
    }
  }

  /** Returns SQL conditions such that each row with one of `values` satisfies at least one. */
  private async buildConditions(
    table: ActiveTable,
    name: TableName,
    columns: MatchedColumn[],
    values: RowKey[],
  ): Promise<string[]> {
    const exact = columns.flatMap(({ column, isCollated }, i) =>
      isCollated ? [] : { ...this.toKeyColumn(column), i },
    );
    const tuples = values.map((value) => exact.map(({ i }) => value[i]));
    const exactConditions = exact.length > 0 ? [buildTupleCondition(exact, tuples)] : [];
    let conditions = [exactConditions];
    for (const [i, { column, isCollated }] of columns.entries()) {
      if (!isCollated) continue;
      const texts = [...new Set(values.map((value) => value[i]))];
      const variants = await this.findEqualTexts(table, name, column, texts, exactConditions);
      conditions = splitIntoChunks(variants, getMaxTupleCount(columns.length)).flatMap((chunk) => {
        const inCondition = `${quoteName(column.name)} IN (${chunk.map(quoteText).join()})`;
        return conditions.map((others) => [...others, inCondition]);
      });
    }
    return conditions.map((parts) => parts.join(' AND '));
  }

  /**
   * Returns the values of `column` in Doris that equal `texts` under the source's collation. Doris
   * compares bytes, so it applies a filter valid for every collation, and the source decides.
   */
  private async findEqualTexts(
    { writer: { captured } }: ActiveTable,
    name: TableName,
    column: CapturedColumn,
    texts: string[],
    exactConditions: string[],
  ): Promise<string[]> {
    const field = quoteName(column.name);
    const conditions = [...exactConditions, `${field} IS NOT NULL`];
    if (!texts.some((text) => new RegExp(NON_PRINTABLE_ASCII_PATTERN).test(text))) {
      const similar = `${buildFoldSql(field)} IN (${texts.map(foldText).map(quoteText).join()})`;
      conditions.push(`(${similar} OR ${field} REGEXP ${quoteText(NON_PRINTABLE_ASCII_PATTERN)})`);
    }
    const variants: string[] = [];
    for (let pageConditions: string[] = []; ; ) {
      const rows = await this.doris.query(
        `SELECT ${field} AS variant FROM ${quoteTableName(name)} ` +
          `WHERE ${[...conditions, ...pageConditions].join(' AND ')} ` +
          `GROUP BY ${field} ORDER BY ${field} LIMIT ${KEYS_PER_PAGE}`,
      );
      const page = rows.map((row) => row.variant as string);
      for (const chunk of splitIntoChunks(page, TEXTS_PER_COMPARISON)) {
        variants.push(...(await this.foreignKeys.findEqualTexts(captured, column, chunk, texts)));
      }
      if (page.length < KEYS_PER_PAGE) return variants;
      pageConditions = [`${field} > ${quoteText(page[page.length - 1])}`];
    }
  }

  private toKeyColumn({ name, type, isKey }: CapturedColumn): KeyColumn {
    return { name, type: resolveStoredType(this.doris.capabilities, type, isKey) };
  }
}

const foldText = (text: string) =>
  EQUIVALENT_LETTERS.reduce(
    (folded, [a, b]) => folded.replaceAll(a, b),
    text.trimEnd().toLowerCase(),
  );

const buildFoldSql = (field: string) =>
  EQUIVALENT_LETTERS.reduce(
    (sql, [a, b]) => `replace(${sql}, '${a}', '${b}')`,
    `lower(rtrim(${field}))`,
  );
