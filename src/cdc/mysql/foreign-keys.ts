import { isDeepStrictEqual } from 'util';
import type { Problem } from '../../common/errors';
import { isSameTable, SourceTableId, TableKey, toTableKey } from '../../common/table-id';
import type { ForeignKeys } from '../source';
import type { CapturedColumn, CapturedTable, SourceColumn, SourceTable } from '../table';
import { readCurrentAccount, TABLE_ACCESS_DENIED_ERRORS } from './checks';
import type { ColumnDetail } from './column-types';
import { quoteName } from './connection';
import type { SchemaReader } from './schema-reader';
import type { Pool } from './pool';
import { getErrorNumber } from './server-errors';
import { rethrowQueryError, MysqlSnapshotReader } from './snapshot';

const getParentTables = (table: SourceTable | undefined) =>
  table?.cascades?.map((cascade) => cascade.parentTable) ?? [];

/** InnoDB executes referential actions below the server layer, so they are not in the binlog. */
export class MysqlForeignKeys implements ForeignKeys {
  constructor(
    private readonly pool: Pool,
    private readonly schemaReader: SchemaReader,
    private readonly snapshotReader: MysqlSnapshotReader,
  ) {}

  async findAncestors(tables: SourceTable[]) {
    const tablesByKey = new Map<TableKey, SourceTable | undefined>(
      tables.map((table) => [toTableKey(table), table]),
    );
    const ancestors: SourceTable[] = [];
    for (let children = tables; children.length > 0; ) {
      const parents: SourceTableId[] = [];
      for (const parent of children.flatMap(getParentTables)) {
        if (tablesByKey.has(toTableKey(parent))) continue;
        tablesByKey.set(toTableKey(parent), undefined);
        parents.push(parent);
      }
      children = parents.length > 0 ? await this.schemaReader.describeTables(parents) : [];
      for (const table of children) tablesByKey.set(toTableKey(table), table);
      ancestors.push(...children);
    }

    const causes = new Map<TableKey, Problem>();
    for (const child of [...tables, ...ancestors]) {
      for (const parent of getParentTables(child)) {
        const cause = tablesByKey.get(toTableKey(parent))
          ? undefined
          : await this.diagnoseMissingParent(child, parent);
        if (cause) causes.set(toTableKey(child), cause);
      }
    }
    const problems = new Map<TableKey, Problem>();
    for (const table of causes.size > 0 ? tables : []) {
      const ancestorKeys = new Set([toTableKey(table)]);
      for (const key of ancestorKeys)
        for (const parent of getParentTables(tablesByKey.get(key)))
          ancestorKeys.add(toTableKey(parent));
      const [cause] = [...ancestorKeys].flatMap((key) => causes.get(key) ?? []);
      if (cause === undefined) continue;
      const message = `Cascading foreign keys change table ${table.name} without writing binlog events. ${cause.message}`;
      problems.set(toTableKey(table), { reason: cause.reason, message });
    }
    return { ancestors, problems };
  }

  getComparisonMode(child: SourceColumn, parent: SourceColumn) {
    const [childDetail, parentDetail] = [child.detail, parent.detail] as ColumnDetail[];
    if (
      isStringColumn(childDetail) &&
      isStringColumn(parentDetail) &&
      childDetail.charset === parentDetail.charset
    ) {
      return childDetail.charset === 'binary' ? 'exact' : 'collated';
    }
    const hasSameType = isDeepStrictEqual([child.type, childDetail], [parent.type, parentDetail]);
    // The text of a TIMESTAMP depends on the time zone, which is set per table.
    return hasSameType && !['float', 'timestamp', 'unknown'].includes(childDetail.family)
      ? 'exact'
      : undefined;
  }

  async findEqualTexts(
    table: CapturedTable,
    column: CapturedColumn,
    texts: string[],
    values: string[],
  ): Promise<string[]> {
    // An aggregate over zero rows still has the column's collation.
    const value = `MAX(${quoteName(column.name)})`;
    const [{ charset, collation }] = await this.pool
      .query<Record<string, string>>(
        `SELECT CHARSET(${value}) AS \`charset\`, COLLATION(${value}) AS \`collation\`
         FROM ${quoteName(table.source.name)} WHERE FALSE`,
      )
      .catch((error: unknown) => rethrowQueryError(table, error));
    const formatLiteral = (text: string) =>
      `CONVERT(_utf8mb4 x'${Buffer.from(text).toString(
        'hex',
      )}' USING ${charset}) COLLATE ${collation}`;
    const candidates = texts.map((text, i) => `SELECT ${i} AS i, ${formatLiteral(text)} AS t`);
    // Without a LIMIT, the server may push the IN list down into each UNION branch.
    const rows = await this.pool.query<{ i: string }>(
      `SELECT i FROM (${candidates.join(' UNION ALL ')} LIMIT ${texts.length}) AS texts
       WHERE t IN (${values.map(formatLiteral).join()})`,
    );
    return rows.map(({ i }) => texts[Number(i)]);
  }

  readMatchingRows: ForeignKeys['readMatchingRows'] = (...query) =>
    this.snapshotReader.readMatchingRows(...query);

  /** Returns `undefined` if `parent` was dropped, or `child` no longer references it. */
  private async diagnoseMissingParent(
    child: SourceTableId,
    parent: SourceTableId,
  ): Promise<Problem | undefined> {
    const { cascadeReader } = this.schemaReader.catalog;
    const currentCascades = (await cascadeReader.readCascades([child.name])).get(child.name) ?? [];
    if (!currentCascades.some(({ parentTable }) => isSameTable(parentTable, parent)))
      return undefined;
    if (parent.schema !== child.schema) {
      return {
        reason: 'CascadeFromOtherDatabase',
        message:
          `Table ${child.name} references ${parent.schema}.${parent.name}, but a job reads the binlog of only one database. Make ` +
          'that foreign key RESTRICT, move the tables into one database, or exclude the table.',
      };
    }
    const name = `${quoteName(parent.schema)}.${quoteName(parent.name)}`;
    try {
      await this.pool.query(`SELECT * FROM ${name} LIMIT 0`);
    } catch (error) {
      const errno = getErrorNumber(error);
      if (errno === undefined) throw error;
      if (TABLE_ACCESS_DENIED_ERRORS.includes(errno)) {
        const grant = `GRANT SELECT ON ${name} TO ${await readCurrentAccount(this.pool)};`;
        const message = `To replicate these changes, the job needs the schema of table ${parent.name}. Run ${grant}`;
        return { reason: 'SourcePrivilegeMissing', message };
      }
    }
    return undefined;
  }
}

function isStringColumn(detail: ColumnDetail): detail is ColumnDetail & { charset: string } {
  return detail.family === 'char' || detail.family === 'varchar';
}
