import { setTimeout as sleep } from 'timers/promises';
import type { Cluster, SchemaChangeJob } from '../cluster';
import { Batch } from '../data/batch';
import { createCast } from '../data/casts';
import { formatLiteral, getStorageType, buildVisibleRowsQuery } from '../data/storage';
import {
  Column,
  DELETE_SIGN,
  findColumn,
  isCurrentTimestamp,
  allocateId,
  Table,
} from '../data/table';
import { INTEGER_BITS, isInteger, isText, formatType, Type } from '../data/types';
import { DorisError } from '../errors';
import { CLUSTER_TIME_ZONE, formatLocalTime } from '../time-zone';
import type { Version } from '../version';
import { checkColumns, parseColumn } from './definitions';
import type { Session } from './session';
import type { Tokens } from './tokens';

/** Runs ADD, DROP, MODIFY COLUMN and ORDER BY: synchronously if light, else as a background job. */
export async function alterColumns(tokens: Tokens, table: Table, session: Session): Promise<void> {
  const { cluster } = session;
  const plan = new AlterPlan(tokens, table, session);
  tokens.readList(() => plan.parseClause());
  tokens.expectEnd();
  const { columns } = plan;
  checkColumns({ columns, model: table.definition.model }, session);
  if (!columns[0]?.key) throw new DorisError(`No key column left. index[${table.name}]`);
  if (JSON.stringify(columns) === JSON.stringify(table.columns)) {
    throw new DorisError('Nothing is changed. please check your alter stmt.');
  }

  const job: SchemaChangeJob = {
    id: allocateId(),
    table,
    state: 'PENDING',
    message: '',
    createdAt: Date.now(),
  };
  cluster.schemaChanges.push(job);
  table.state = 'SCHEMA_CHANGE';
  const isLight = plan.isLight && table.definition.properties.get('light_schema_change') === 'true';
  const schemaChange = isLight
    ? table.enqueueWrite(() => applyLightChange(cluster, table, columns))
    : runSchemaChangeJob(cluster, job, columns);
  const done = schemaChange
    .then(
      () => Object.assign(job, { state: 'FINISHED' }),
      (error: Error) => Object.assign(job, { state: 'CANCELLED', message: error.message }),
    )
    .then(() => {
      job.finishedAt = Date.now();
      if (table.state === 'SCHEMA_CHANGE') table.state = 'NORMAL';
    });
  if (isLight) await done.then(() => schemaChange);
}

class AlterPlan {
  columns: Column[];
  isLight = true;

  constructor(
    private readonly tokens: Tokens,
    private readonly table: Table,
    private readonly session: Session,
  ) {
    this.columns = [...table.columns];
  }

  parseClause(): void {
    const { tokens, session } = this;
    const readColumn = () => parseColumn(tokens, session, '4.0');
    const keywords = tokens.expect('ADD COLUMN', 'DROP COLUMN', 'MODIFY COLUMN', 'ORDER BY');
    if (keywords === 'DROP COLUMN') this.dropColumn(this.getColumn(tokens.readName()));
    else if (keywords === 'MODIFY COLUMN') this.modifyColumn(readColumn());
    else if (keywords === 'ORDER BY') this.reorderColumns(tokens.readNames());
    else if (tokens.isAt('('))
      tokens
        .readParenthesized(() => tokens.readList(readColumn))
        .forEach((added) => this.addColumn(added));
    else this.addColumn(readColumn());
  }

  private getColumn(name: string): Column {
    const column = findColumn(this.columns, name);
    if (!column) throw new DorisError(`Column does not exists: ${name}`);
    return column;
  }

  private parsePosition(): number | undefined {
    if (this.tokens.accept('FIRST')) return 0;
    return this.tokens.accept('AFTER')
      ? this.columns.indexOf(this.getColumn(this.tokens.readName())) + 1
      : undefined;
  }

  private addColumn(column: Column): void {
    if (findColumn(this.columns, column.name)) {
      throw new DorisError(`Can not add column which already exists in base table: ${column.name}`);
    }
    if (!column.nullable && column.default === null) {
      throw new DorisError(`Field '${column.name}' doesn't have a default value`, 1364);
    }
    const defaultIndex = column.key
      ? this.columns.filter(({ key }) => key).length
      : this.columns.length;
    this.columns.splice(this.parsePosition() ?? defaultIndex, 0, column);
    this.isLight &&= !column.key;
  }

  private dropColumn(column: Column): void {
    const { model, bucketColumns } = this.table.definition;
    if (this.session.cluster.version.isAtLeast('4.0') && bucketColumns.includes(column.id))
      throw new DorisError(`Can not drop partition or distribution column : ${column.name}`);
    if (column.key && model === 'UNIQUE')
      throw new DorisError('Can not drop key column in Unique data model table');
    if (bucketColumns.includes(column.id))
      throw new DorisError(`Distribution column[${column.name}] cannot be dropped`);
    this.columns.splice(this.columns.indexOf(column), 1);
    this.isLight &&= !column.key;
  }

  private modifyColumn(requested: Column): void {
    const { version } = this.session.cluster;
    const current = this.getColumn(requested.name);
    const column = { ...requested, id: current.id, name: current.name };
    if (current.key !== column.key)
      throw new DorisError(
        `Invalid column order or aggregation type: can not change whether column[${current.name}] is a key`,
      );
    if (current.nullable && !column.nullable)
      throw new DorisError('Can not change from nullable to non-nullable');
    if (current.default !== column.default) throw new DorisError('Can not change default value');
    checkConversion(current.type, column.type, version);
    if (
      this.table.definition.bucketColumns.includes(current.id) &&
      JSON.stringify(current) !== JSON.stringify(column)
    ) {
      throw new DorisError(
        `Can not modify distribution column[${current.name}]. index[${this.table.name}]`,
      );
    }
    const currentIndex = this.columns.indexOf(current);
    this.columns.splice(currentIndex, 1);
    const newIndex = this.parsePosition() ?? currentIndex;
    this.columns.splice(newIndex, 0, column);
    const lengthened = current.type.name === 'varchar' && column.type.name === 'varchar';
    this.isLight &&=
      lengthened &&
      !current.key &&
      newIndex === currentIndex &&
      current.nullable === column.nullable;
  }

  private reorderColumns(names: string[]): void {
    const ordered = names.map((name) => this.getColumn(name));
    if (new Set(ordered).size !== ordered.length)
      throw new DorisError('Reduplicative column in reorder stmt');
    if (ordered.length !== this.columns.length)
      throw new DorisError('Reorder stmt should contains all columns');
    this.columns = ordered;
    this.isLight = false;
  }
}

function checkConversion(from: Type, to: Type, version: Version): void {
  if ('length' in from && 'length' in to && to.length < from.length)
    throw new DorisError('Cannot shorten string length');
  if (JSON.stringify(from) === JSON.stringify(to) || canConvert(from, to, version)) return;
  const formatTypeName = (type: Type) => formatType(type, version, 'desc').toUpperCase();
  throw new DorisError(`Can not change ${formatTypeName(from)} to ${formatTypeName(to)}`);
}

function canConvert(from: Type, to: Type, version: Version): boolean {
  const toText = to.name === 'varchar' || to.name === 'string';
  const toFloat = to.name === 'float' || to.name === 'double';
  if (isInteger(from.name)) {
    return (
      toText || toFloat || (isInteger(to.name) && INTEGER_BITS[to.name] > INTEGER_BITS[from.name])
    );
  }
  if (isText(from) && to.name === 'json') return version.isAtLeast('2.1');
  switch (from.name) {
    case 'float':
    case 'double':
      return toText || to.name === 'double';
    case 'decimal':
      return (
        toText ||
        (to.name === 'decimal' &&
          to.scale >= from.scale &&
          to.precision - to.scale >= from.precision - from.scale)
      );
    case 'date':
    case 'datetime':
      return to.name === 'date' || to.name === 'datetime';
    case 'char':
    case 'varchar':
      return toText || toFloat || to.name === from.name || isInteger(to.name) || to.name === 'date';
    case 'json':
      return toText && version.isAtLeast('2.1');
    default:
      return false;
  }
}

/** What a backend reads for a row that predates `column`. It does not cast as a load does. */
function getInitialValue({ type, default: text }: Column, version: Cluster['version']) {
  if (text === 'NULL') return null;
  if (isCurrentTimestamp(text)) return formatLocalTime(CLUSTER_TIME_ZONE);
  // These versions parse a boolean as an integer, so `true` is 0.
  const isMisparsed = type.name === 'boolean' && text !== '1' && !version.isAtLeast('4.0');
  return text && createCast(type, version, 'Z')(isMisparsed ? '0' : text);
}

/** A light schema change rewrites no rows, and dropped columns remain in the storage table. */
async function applyLightChange(
  { storage, version }: Cluster,
  table: Table,
  columns: Column[],
): Promise<void> {
  for (const column of columns) {
    const { id, type } = column;
    if (table.columns.some((existing) => existing.id === id)) continue;
    const value = getInitialValue(column, version);
    await storage.run(
      `ALTER TABLE ${table.storage} ADD COLUMN c${id} ${getStorageType(
        type,
      )} DEFAULT ${formatLiteral(value)}`,
    );
  }
  table.definition = { ...table.definition, columns };
}

async function runSchemaChangeJob(
  cluster: Cluster,
  job: SchemaChangeJob,
  columns: Column[],
): Promise<void> {
  const { table } = job;
  const delayMs = (cluster.options.schemaChangeMs ?? 300) / 2;
  await sleep(delayMs);
  job.state = 'WAITING_TXN';
  const earlierTransactions = cluster.transactions.listRunning(table);
  while (earlierTransactions.some((record) => !record.finishedAt)) await sleep(50);
  job.state = 'RUNNING';
  await sleep(delayMs);
  await table.enqueueWrite(() => rewriteTable(cluster, table, columns));
}

async function rewriteTable(
  { storage, version }: Cluster,
  table: Table,
  columns: Column[],
): Promise<void> {
  if (table.state === 'DROPPED') throw new DorisError(`Table ${table.id} does not exist`);
  const unique = table.definition.model === 'UNIQUE';
  const policy = {
    version,
    timeZone: CLUSTER_TIME_ZONE,
    failedCast: 'filter',
    truncateStrings: false,
  } as const;
  const batch = new Batch(unique ? [...columns, DELETE_SIGN] : columns, table.columns, policy);
  // Converting FLOAT to DOUBLE exposes the rounding error that the shortest format hid.
  const widened = table.columns.map(
    ({ id, type }) =>
      type.name === 'float' &&
      columns.some((column) => column.id === id && column.type.name === 'double'),
  );
  const { rows } = await storage.select(`SELECT * FROM ${buildVisibleRowsQuery(table)} AS old`);
  for (const row of rows)
    batch.add(
      row.map((value, index) =>
        value && widened[index] ? String(Math.fround(Number(value))) : value,
      ),
    );
  if (batch.filtered)
    throw new DorisError(`[DATA_QUALITY_ERROR]schema change failed. ${batch.errorLog[0]}`);
  const rewritten = await storage.createTable(columns, unique);
  await batch.writeTo(rewritten, storage);
  storage.scheduleDrop(table.storage);
  table.storage = rewritten;
  table.definition = { ...table.definition, columns };
}
