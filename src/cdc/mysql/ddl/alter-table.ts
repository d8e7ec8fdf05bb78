import { isDeepStrictEqual } from 'util';
import { isSameName } from '../../../common/same-name';
import { isSameTable, SourceTableId } from '../../../common/table-id';
import type { InitialValues } from '../../source';
import type { Cascade } from '../../table';
import type { MysqlColumn } from '../column-types';
import type { BinlogTable } from '../schema-reader';
import type { Alteration } from './alter-clauses';
import {
  buildColumn,
  convertColumn,
  UnsupportedDdlError,
  isValuePreserving,
} from './column-changes';
import type { ColumnClause } from './column-definition';
import { hasMode, SqlMode, StatementContext } from './context';
import { getInitialValue } from './initial-value';
import type { ForeignKey, TableName } from './syntax';

export interface AlteredTable {
  definition: BinlogTable;
  rewritten: boolean;
  initialValues: InitialValues;
}

/** Returns the id of a table in the job's database, or `undefined` for another database. */
export type NameResolver = (table: TableName) => SourceTableId | undefined;

const findColumn = (columns: MysqlColumn[], name: string) =>
  columns.find((column) => isSameName(column.name, name));

/**
 * Returns the schema after one ALTER TABLE, with the table name unchanged. Throws
 * `UnsupportedDdlError` if the result cannot be derived exactly.
 */
export function alterTable(
  table: BinlogTable,
  alterations: Alteration[],
  context: StatementContext,
  resolveTableName: NameResolver,
): AlteredTable {
  const editor = new TableEditor(table, context, resolveTableName);
  // Same order as the server: table options, existing columns, then added and moved columns.
  for (const alteration of alterations) editor.setOptions(alteration);
  for (const alteration of alterations) editor.editExistingColumn(alteration);
  for (const alteration of alterations) editor.addOrMoveColumn(alteration);
  return editor.buildResult(alterations);
}

class TableEditor {
  private columns: MysqlColumn[];
  private charset: string | undefined;
  private conversionCharset: string | undefined;
  private lastColumnId: number;
  private rewritten = false;
  private readonly initialValues = new Map<number, string | null>();
  private readonly columnsByClause = new Map<ColumnClause, MysqlColumn>();

  constructor(
    private readonly oldTable: BinlogTable,
    private readonly context: StatementContext,
    private readonly resolveTableName: NameResolver,
  ) {
    this.columns = [...oldTable.columns];
    this.charset = oldTable.detail.charset;
    this.lastColumnId = Math.max(
      oldTable.detail.lastColumnId ?? 0,
      ...oldTable.columns.map(({ id }) => id),
    );
  }

  setOptions(alteration: Alteration): void {
    if (alteration.kind === 'opaque') throw new UnsupportedDdlError(alteration.cause);
    if (alteration.kind === 'convertCharset') this.conversionCharset = alteration.charset;
    if ('charset' in alteration) this.charset = alteration.charset;
  }

  editExistingColumn(alteration: Alteration): void {
    if (!('name' in alteration)) return;
    const oldColumn = findColumn(this.oldTable.columns, alteration.name);
    const index = oldColumn === undefined ? -1 : this.columns.indexOf(oldColumn);
    if (oldColumn === undefined || index < 0) {
      if (alteration.optional && oldColumn === undefined) return;
      throw new UnsupportedDdlError(
        `refers to column ${alteration.name}, which is not in the stored schema`,
      );
    }
    if (alteration.kind === 'dropColumn') this.columns.splice(index, 1);
    else if (alteration.kind === 'renameColumn') {
      this.columns[index] = { ...oldColumn, name: alteration.to };
    } else {
      const newColumn = this.createColumn(alteration.column, oldColumn.id);
      this.columns[index] = newColumn;
      const { generated = false, autoIncrement = false } = alteration.column;
      // A column that becomes AUTO_INCREMENT gets new values for 0 and NULL. One that already is keeps 0.
      this.rewritten ||=
        generated || (autoIncrement && oldColumn.id !== this.oldTable.detail.autoIncrementColumnId);
    }
  }

  addOrMoveColumn(alteration: Alteration): void {
    if (!('column' in alteration)) return;
    const { column: clause } = alteration;
    if (alteration.kind === 'addColumn') {
      const existingColumn =
        findColumn(this.oldTable.columns, clause.name) ?? findColumn(this.columns, clause.name);
      if (alteration.optional && existingColumn) return;
      const addedColumn = this.createColumn(clause, ++this.lastColumnId);
      this.columns.push(addedColumn);
      const initialValue = getInitialValue(clause, addedColumn, this.context);
      if (initialValue !== undefined) this.initialValues.set(addedColumn.id, initialValue);
    }
    const column = this.columnsByClause.get(clause);
    if (column === undefined || clause.position === undefined) return;
    this.columns.splice(this.columns.indexOf(column), 1);
    const index =
      clause.position === 'first'
        ? 0
        : this.columns.indexOf(this.getCurrentColumn(clause.position.after)) + 1;
    this.columns.splice(index, 0, column);
  }

  buildResult(alterations: Alteration[]): AlteredTable {
    const { oldTable, charset, lastColumnId, conversionCharset } = this;
    if (new Set(this.columns.map(({ name }) => name.toLowerCase())).size < this.columns.length) {
      throw new UnsupportedDdlError('adds a column that is already in the stored schema');
    }
    const { key, keyIndex } = this.resolveKey(alterations);
    const cascades = this.resolveCascades(alterations);
    const autoIncrementColumnId = this.resolveAutoIncrementColumnId();
    const columns = this.columns.map((column) => {
      const converted = conversionCharset
        ? convertColumn(column, conversionCharset, this.context)
        : column;
      return key.includes(column.name) ? { ...converted, nullable: false } : converted;
    });
    const definition: BinlogTable = {
      ...oldTable,
      columns,
      key,
      ...((oldTable.cascades || cascades.length > 0) && { cascades }),
      detail: { ...oldTable.detail, charset, keyIndex, lastColumnId, autoIncrementColumnId },
    };
    const rewritten = this.rewritten || columns.some((column) => this.isColumnRewritten(column));
    return { definition, rewritten, initialValues: this.initialValues };
  }

  private createColumn(clause: ColumnClause, id: number): MysqlColumn {
    if (this.conversionCharset)
      throw new UnsupportedDdlError('both defines columns and converts them');
    const column = buildColumn(clause, id, this.charset, this.context);
    this.columnsByClause.set(clause, column);
    return column;
  }

  private isColumnRewritten(newColumn: MysqlColumn): boolean {
    const oldColumn = this.oldTable.columns.find(({ id }) => id === newColumn.id);
    if (oldColumn === undefined || oldColumn === newColumn) return false;
    // NULL becomes a default value or the current time, unless the server rejects it.
    const rejectsNull =
      hasMode(this.context, SqlMode.Strict) && newColumn.detail.family !== 'timestamp';
    return (
      !isValuePreserving(oldColumn, newColumn) ||
      (oldColumn.nullable && !newColumn.nullable && !rejectsNull)
    );
  }

  private resolveAutoIncrementColumnId(): number | undefined {
    const definitions = [...this.columnsByClause];
    const [, definedColumn] = definitions.find(([clause]) => clause.autoIncrement) ?? [];
    const oldId = this.oldTable.detail.autoIncrementColumnId;
    const isRedefined = definitions.some(([, { id }]) => id === oldId);
    return definedColumn?.id ?? (isRedefined ? undefined : oldId);
  }

  private resolveKey(alterations: Alteration[]) {
    const { keyIndex } = this.oldTable.detail;
    const addedKeyColumns =
      alterations.flatMap((change) =>
        change.kind === 'addPrimaryKey' ? [change.columns] : [],
      )[0] ??
      [...this.columnsByClause.keys()]
        .filter(({ primaryKey }) => primaryKey)
        .map(({ name }) => name);
    if (addedKeyColumns.length > 0) {
      const key = addedKeyColumns.map((name) => this.getCurrentColumn(name).name);
      if (key.some((name) => this.getCurrentColumn(name).detail.family === 'unknown')) {
        throw new UnsupportedDdlError('added a primary key of a type that the job cannot compare');
      }
      return {
        key,
        keyIndex: { primary: true, prefixed: false, descending: key.map(() => false) },
      };
    }
    // The stored schema has neither a unique index's name nor the indexes that could replace it.
    const primary = keyIndex?.primary === true;
    const key = this.getNewColumnNames(this.oldTable.key);
    if (
      key === undefined ||
      alterations.some((change) => change.kind === 'dropIndex' && (change.primary || !primary)) ||
      (!primary && key.some((name) => this.getCurrentColumn(name).nullable))
    ) {
      throw new UnsupportedDdlError('may have changed the key');
    }
    return { key, keyIndex };
  }

  /** A dropped foreign key remains until `detectUnloggedChanges` runs, which only adds reads. */
  private resolveCascades(alterations: Alteration[]): Cascade[] {
    const cascades = (this.oldTable.cascades ?? []).flatMap((cascade) => {
      const columns = this.getNewColumnNames(cascade.columns);
      const isSelfReference = isSameTable(cascade.parentTable, this.oldTable);
      const parentColumns = isSelfReference
        ? this.getNewColumnNames(cascade.parentColumns)
        : cascade.parentColumns;
      return columns && parentColumns ? { ...cascade, columns, parentColumns } : [];
    });
    const addedForeignKeys: ForeignKey[] = [
      ...alterations.flatMap((change) => (change.kind === 'addForeignKey' ? change.key : [])),
      ...[...this.columnsByClause.keys()].flatMap(({ reference }) => reference ?? []),
    ];
    for (const { parent, columns: names, ...rest } of addedForeignKeys) {
      if (!rest.onDelete && !rest.onUpdate) continue;
      const parentTable = this.resolveTableName(parent) ?? {
        schema: parent.database,
        name: parent.name,
      };
      const cascade = {
        columns: names.map((name) => this.getCurrentColumn(name).name),
        parentTable,
        ...rest,
      };
      if (!cascades.some((existing) => isDeepStrictEqual(existing, cascade)))
        cascades.push(cascade);
    }
    return cascades;
  }

  /** Returns the new names for `oldNames`, or `undefined` if one of the columns was dropped. */
  private getNewColumnNames(oldNames: string[]): string[] | undefined {
    const names = oldNames.flatMap((name) => {
      const id = findColumn(this.oldTable.columns, name)?.id;
      return this.columns.find((column) => column.id === id)?.name ?? [];
    });
    return names.length === oldNames.length ? names : undefined;
  }

  private getCurrentColumn(name: string): MysqlColumn {
    const column = findColumn(this.columns, name);
    if (column !== undefined) return column;
    throw new UnsupportedDdlError(`refers to column ${name}, which is not in the stored schema`);
  }
}
