import { Client, DatabaseError, FieldDef } from 'pg';
import { toTableId } from '../../common/table-id';
import { Row, RowEncoder } from '../row-encoder';
import { createRowTooLargeError } from '../row-limit';
import { SchemaChangedError, RowKey, RowSink, SnapshotReader, SplitBound } from '../source';
import { listDroppedColumnIds } from './catalog';
import { CopyHandler, runCopyOut } from './copy';
import { classifyPostgresError, getSqlState } from './failures';
import {
  formatKeyLookup,
  formatKeyRange,
  formatOperand,
  formatTuple,
  getKeyColumns,
} from './key-sql';
import type { Server } from './server';
import { formatQualifiedName, quoteName } from './sql';
import { PostgresColumnMapping, PostgresTableMapping, isSameType } from './table';
import { createSessionConverter } from './text-encoding';
import { getSessionZone } from './timestamp-shift';
import { formatKeyLiteral } from './values';

/** An undefined schema, table, column, type or operator. */
const UNDEFINED_OBJECT_SQL_STATES = ['3F000', '42P01', '42703', '42704', '42883'];

/** Builds a query from `select`, a `SELECT … FROM …` without further clauses. */
type QueryFormatter = (select: string) => string;

/** The columns that a query reads, and the encoder of its rows. */
interface Projection {
  columns: PostgresColumnMapping[];
  encoder: RowEncoder;
}

/** Reads tables by key. The server compares all keys, so any key type and collation works. */
export class PostgresSnapshotReader implements SnapshotReader {
  private readonly projections = new WeakMap<PostgresTableMapping, Projection>();
  private readonly sessionZone = getSessionZone(this.server);

  constructor(private readonly server: Server) {}

  findSplitEnd(
    table: PostgresTableMapping,
    after: SplitBound | undefined,
    rowCount: number,
  ): Promise<SplitBound | undefined> {
    const key = getKeyColumns(table);
    const order = key.map(formatOperand).join();
    const condition = formatKeyRange(key, after, undefined);
    return this.readBound(table, `WHERE ${condition} ORDER BY ${order} OFFSET ${rowCount - 1}`);
  }

  findLastSplitStart(
    table: PostgresTableMapping,
    rowCount: number,
  ): Promise<SplitBound | undefined> {
    const order = getKeyColumns(table).map((column) => `${formatOperand(column)} DESC`);
    return this.readBound(table, `ORDER BY ${order.join()} OFFSET ${rowCount}`);
  }

  /** Returns the key of the first row that `clauses` select. */
  private async readBound(
    table: PostgresTableMapping,
    clauses: string,
  ): Promise<SplitBound | undefined> {
    const key = getKeyColumns(table);
    const row = new Row(key.length);
    let bound: SplitBound | undefined;
    await this.withClient(table, (client) =>
      this.copyColumns(client, table, key, (select) => `${select} ${clauses} LIMIT 1`, {
        row,
        onRow() {
          bound = key.map((_, i) => row.bytes.toString('utf8', row.starts[i], row.ends[i]));
        },
      }),
    );
    return bound;
  }

  readSplit(
    table: PostgresTableMapping,
    after: SplitBound | undefined,
    upTo: SplitBound | undefined,
    sink: RowSink,
  ): Promise<void> {
    const condition = formatKeyRange(getKeyColumns(table), after, upTo);
    const formatQuery = (select: string) => `${select} WHERE ${condition}`;
    return this.withClient(table, (client) =>
      this.copyRows(client, this.getProjection(table), formatQuery, sink).catch(
        (error: unknown) => {
          // A bound can become invalid, for example when its enum label is renamed.
          throw isInvalidLiteralError(error)
            ? new SchemaChangedError(toTableId(table.source))
            : error;
        },
      ),
    );
  }

  async readKeys(
    table: PostgresTableMapping,
    keys: RowKey[],
    sink: RowSink,
    { requiresAllColumns = false } = {},
  ): Promise<void> {
    const { spec } = this.server;
    // Any other job stalls at a dropped column, and its Doris table keeps that column's values.
    const canOmitColumns =
      !requiresAllColumns && spec.table === undefined && spec.schemaChangeBehavior === 'evolve';
    for (let projection = this.getProjection(table); ; ) {
      try {
        return await this.copyKeys(projection, keys, sink);
      } catch (error) {
        if (!canOmitColumns || !(error instanceof SchemaChangedError)) throw error;
        const droppedIds = await listDroppedColumnIds(this.server, table.source);
        const columns = table.columns.filter(({ id, isKey }) => isKey || !droppedIds.includes(id));
        if (columns.length === projection.columns.length) throw error;
        projection = this.createProjection(table, columns);
      }
    }
  }

  private copyKeys(projection: Projection, keys: RowKey[], sink: RowSink): Promise<void> {
    const table = projection.encoder.table as PostgresTableMapping;
    const key = getKeyColumns(table);
    const readTuples = async (client: Client, tuples: string[]): Promise<void> => {
      if (tuples.length === 0) return;
      try {
        await this.copyRows(
          client,
          projection,
          (select) => formatKeyLookup(table, select, tuples),
          sink,
        );
      } catch (error) {
        if (!isInvalidLiteralError(error)) throw error;
        // A key from Doris may be invalid for the source's type. Such a key matches no row.
        if (tuples.length === 1) return;
        await readTuples(client, tuples.slice(0, tuples.length >> 1));
        await readTuples(client, tuples.slice(tuples.length >> 1));
      }
    };
    const tuples = keys
      .map((values) => values.map((value, i) => formatKeyLiteral(key[i], value, this.sessionZone)))
      .map((values) => formatTuple(key, values))
      .filter((text) => !text.includes('\0'));
    return this.withClient(table, (client) => readTuples(client, [...new Set(tuples)]));
  }

  /** Attributes a stall in `action` to `table`, but not a failure to connect. */
  private withClient(table: PostgresTableMapping, action: (client: Client) => Promise<void>) {
    return this.server.pool.withClient((client) =>
      action(client).catch((error: unknown) => {
        throw classifyPostgresError(error, table.source);
      }),
    );
  }

  private getProjection(table: PostgresTableMapping): Projection {
    const projection = this.projections.get(table) ?? this.createProjection(table, table.columns);
    this.projections.set(table, projection);
    return projection;
  }

  /** The other columns of `table` get the values that a delete row has. */
  private createProjection(
    table: PostgresTableMapping,
    columns: PostgresColumnMapping[],
  ): Projection {
    const encoder = new RowEncoder(table, (_, ordinal) => {
      const column = table.columns[ordinal];
      const index = columns.indexOf(column);
      if (index >= 0) return { index, convert: createSessionConverter(this.server, column) };
      // Field 0 is a key, so it is never NULL and the converter always runs.
      return {
        index: 0,
        convert: (out) => out.writeJson(column.placeholder ?? 'null'),
        isConstant: true,
      };
    });
    return { columns, encoder };
  }

  private copyRows(
    client: Client,
    { columns, encoder }: Projection,
    formatQuery: QueryFormatter,
    sink: RowSink,
  ) {
    const table = encoder.table as PostgresTableMapping;
    const row = new Row(columns.length);
    const handler = {
      row,
      onRow: () => sink.upsert(encoder, row),
      getBackPressure: () => sink.checkBackPressure(),
    };
    const copyOptions = this.server.isSqlAscii ? " (ENCODING 'SQL_ASCII')" : '';
    return this.copyColumns(client, table, columns, formatQuery, handler, copyOptions);
  }

  /**
   * The statements share one transaction. The empty SELECT resolves the names to OIDs and types,
   * and its lock keeps those stable. It also makes COPY take its snapshot after any rewrite of the
   * table, which would appear empty in an earlier snapshot.
   */
  private async copyColumns(
    client: Client,
    table: PostgresTableMapping,
    columns: PostgresColumnMapping[],
    formatQuery: QueryFormatter,
    handler: Omit<CopyHandler, 'onColumns' | 'onOversized'>,
    copyOptions = '',
  ): Promise<void> {
    const { source } = table;
    const { oid, partitions, operatorSchemas } = source.detail;
    const select = `SELECT ${columns.map(({ name }) => quoteName(name)).join()}
      FROM ${partitions ? '' : 'ONLY'} ${formatQualifiedName(source.schema, source.name)} t`;
    const statements = [
      `${select} LIMIT 0`,
      `COPY (${formatQuery(select)}) TO STDOUT${copyOptions}`,
    ];
    if (operatorSchemas.length > 0) {
      statements.unshift(`SET LOCAL search_path = ${operatorSchemas.map(quoteName).join()}`);
    }
    const isExpectedField = (field: FieldDef, i: number) =>
      field.tableID >>> 0 === oid &&
      field.columnID === columns[i].id &&
      isSameType(columns[i].detail.base, {
        oid: field.dataTypeID >>> 0,
        modifier: field.dataTypeModifier,
      });
    try {
      await runCopyOut(client, statements.join(';'), {
        ...handler,
        onOversized() {
          throw createRowTooLargeError(table);
        },
        onColumns(fields) {
          if (!fields.every(isExpectedField)) throw new SchemaChangedError(toTableId(source));
        },
      });
    } catch (error) {
      throw UNDEFINED_OBJECT_SQL_STATES.includes(getSqlState(error) ?? '')
        ? new SchemaChangedError(toTableId(source))
        : error;
    }
  }
}

/** Whether the server rejected a literal in the statement. That happens before any row. */
function isInvalidLiteralError(error: unknown): boolean {
  return error instanceof DatabaseError && !!error.position && /^(22|42601)/.test(error.code ?? '');
}
