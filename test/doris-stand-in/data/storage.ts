import { createHash } from 'crypto';
import { Readable } from 'stream';
import { createPool, escape, Pool, QueryError } from 'mysql2';
import { DorisError } from '../errors';
import { getOffsetMinutes } from '../time-zone';
import { Column, DELETE_SIGN, allocateId, Table } from './table';
import type { Type } from './types';

export type Value = string | null;

export interface Field {
  name: string;
  /** A type code of the MySQL protocol. */
  type: number;
}

export interface ResultSet {
  fields: Field[];
  rows: Value[][];
}

export interface MariadbAddress {
  port: number;
  user: string;
  password: string;
}

const DOUBLE = 5;
const COLLATION = 'utf8mb4_nopad_bin';

/** MariaDB cannot store these doubles, so sentinel values with the same sort order replace them. */
const PLACEHOLDERS = new Map([
  ['NaN', 1.797693134862271e308],
  ['Infinity', 1.797693134862171e308],
  ['-Infinity', -1.797693134862171e308],
  ['-0', -1.2345e-319],
]);
const SPECIAL_DOUBLES = new Map([...PLACEHOLDERS].map(([text, value]) => [value, text]));

const ESCAPED: Record<string, string> = { '\\': '\\\\', '\t': '\\t', '\n': '\\n' };
const UNESCAPED: Record<string, string> = { '\\': '\\', t: '\t', n: '\n' };

/** Encodes one field of a line for LOAD DATA. */
export function encodeField(value: Value, type?: Type): string {
  if (value === null) return '\\N';
  if (type?.name === 'double' || type?.name === 'float')
    return String(PLACEHOLDERS.get(value) ?? value);
  return /[\\\t\n]/.test(value) ? value.replace(/[\\\t\n]/g, (char) => ESCAPED[char]) : value;
}

export function decodeField(field: string, type: Type): Value {
  if (field === '\\N') return null;
  if (type.name === 'double' || type.name === 'float')
    return SPECIAL_DOUBLES.get(Number(field)) ?? field;
  return field.replace(/\\(.)/g, (_, char) => UNESCAPED[char]);
}

export const formatLiteral = (value: Value): string => escape(value);

const longNames = new Map<string, string>();

/** Quotes `name` for MariaDB, or hashes it if it exceeds MariaDB's stricter identifier rules. */
export function quoteIdentifier(name: string): string {
  if (/^[^\0`\ud800-\udfff]{1,64}$/.test(name) && name.trim() === name) return `\`${name}\``;
  const hashedName = `n${createHash('sha1').update(name.toLowerCase()).digest('hex')}`;
  longNames.set(hashedName, name);
  return hashedName;
}

export function getStorageType(type: Type, indexed = false): string {
  switch (type.name) {
    case 'boolean':
      return 'TINYINT';
    case 'largeint':
      return 'DECIMAL(39,0)';
    case 'float':
      return 'DOUBLE';
    case 'decimal':
      return `DECIMAL(${type.precision},${type.scale})`;
    case 'datetime':
      return `DATETIME(${type.scale})`;
    case 'char':
    case 'varchar':
      return indexed && type.length <= 512 ? `VARCHAR(${type.length})` : 'LONGTEXT';
    case 'uuid':
      return 'VARCHAR(36)';
    case 'string':
    case 'json':
    case 'variant':
    case 'array':
      return 'LONGTEXT';
    default:
      return type.name;
  }
}

/** Returns a subquery for the table's non-deleted rows, with their Doris column names. */
export function buildVisibleRowsQuery(table: Table, ...extraColumns: string[]): string {
  const list = table.columns.map((column) => `c${column.id} AS ${quoteIdentifier(column.name)}`);
  return `(SELECT ${[...list, ...extraColumns]} FROM ${table.storage} WHERE c${
    DELETE_SIGN.id
  } = 0)`;
}

function throwDorisError(error: QueryError): never {
  throw new DorisError(error.message);
}

/** The MariaDB server that stores the rows and evaluates the translated SQL. */
export class Storage {
  private constructor(private readonly pool: Pool) {}

  static async open(address: MariadbAddress): Promise<Storage> {
    const pool = createPool({ ...address, host: '127.0.0.1', charset: 'utf8mb4' });
    // Results are requested as binary because the driver does not support this collation.
    pool.on('connection', (connection) =>
      connection.query(
        `SET NAMES utf8mb4 COLLATE ${COLLATION}, character_set_results = binary,
          sql_mode = 'ONLY_FULL_GROUP_BY,NO_ZERO_DATE,NO_ZERO_IN_DATE',
          innodb_strict_mode = OFF, max_sort_length = 65536, sort_buffer_size = 16777216,
          group_concat_max_len = 1073741824`,
      ),
    );
    const storage = new Storage(pool);
    await storage.run(`CREATE DATABASE store COLLATE ${COLLATION}`);
    await storage.run(
      `CREATE FUNCTION store.failed_cast(input LONGTEXT) RETURNS INT NO SQL BEGIN
        DECLARE message TEXT DEFAULT CONCAT('[INVALID_ARGUMENT]cast failed in strict mode: ', LEFT(input, 50));
        IF input IS NOT NULL THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = message; END IF;
        RETURN NULL;
      END`,
    );
    return storage;
  }

  async run(sql: string): Promise<void> {
    await this.pool.promise().query(sql);
  }

  async select(sql: string, timeZone = 'Z'): Promise<ResultSet> {
    const offset = getOffsetMinutes(timeZone);
    const zone = `${offset < 0 ? '-' : '+'}${Math.floor(Math.abs(offset) / 60)}:${
      Math.abs(offset) % 60
    }`;
    const [rows, columns] = await this.pool
      .promise()
      .query({
        sql: `SET STATEMENT time_zone = '${zone}' FOR ${sql}`,
        rowsAsArray: true,
        typeCast: false,
      })
      .catch(throwDorisError);
    const fields = columns.map((column) => ({
      name: longNames.get(column.name) ?? column.name,
      type: (column as unknown as { columnType: number }).columnType,
    }));
    const decodeValue = (bytes: Buffer | null, index: number): Value => {
      if (bytes === null) return null;
      const text = bytes.toString();
      if (fields[index].type !== DOUBLE) return text;
      return SPECIAL_DOUBLES.get(Number(text)) ?? String(Number(text));
    };
    return {
      fields,
      rows: (rows as unknown as (Buffer | null)[][]).map((row) => row.map(decodeValue)),
    };
  }

  /** MariaDB does not detect ungrouped columns of the subqueries that it merges. */
  async checkGrouping(sql: string): Promise<void> {
    await this.run(`SET STATEMENT optimizer_switch = 'derived_merge=off' FOR EXPLAIN ${sql}`).catch(
      throwDorisError,
    );
  }

  /**
   * Column `k` is a row number or the encoded unique key, whose columns may be NULL or too long for
   * a MariaDB index.
   */
  async createTable(columns: readonly Column[], unique: boolean): Promise<string> {
    const name = `store.t${allocateId()}`;
    const indexedColumns = columns.slice(0, 2).filter((column) => column.key);
    const lines = columns.map(
      (column) => `c${column.id} ${getStorageType(column.type, indexedColumns.includes(column))}`,
    );
    lines.push(`c${DELETE_SIGN.id} TINYINT DEFAULT 0`);
    lines.push(unique ? 'k VARBINARY(255) PRIMARY KEY' : 'k BIGINT AUTO_INCREMENT PRIMARY KEY');
    const index = indexedColumns.map(({ id, type }) => {
      const prefixed =
        getStorageType(type, true) === 'LONGTEXT' ||
        (id !== indexedColumns[0].id && 'length' in type && type.length > 128);
      return prefixed ? `c${id}(128)` : `c${id}`;
    });
    if (index.length) lines.push(`KEY (${index})`);
    await this.run(`CREATE TABLE ${name} (${lines})`);
    return name;
  }

  /** Creates a table for the duration of one statement. Its columns have their Doris names. */
  async createTemporaryTable(
    name: string,
    columns: { name: string; type: Type }[],
    rows: Value[][],
  ): Promise<void> {
    const lines = columns.map(
      (column) => `${quoteIdentifier(column.name)} ${getStorageType(column.type)}`,
    );
    await this.run(`CREATE TABLE ${name} (${lines}) ENGINE = MyISAM`);
    const encodeRow = (row: Value[]) =>
      `${row.map((value, index) => encodeField(value, columns[index].type)).join('\t')}\n`;
    const names = columns.map((column) => quoteIdentifier(column.name));
    await this.load(name, names, [Buffer.from(rows.map(encodeRow).join(''))]);
  }

  /** Drops the table after a delay, so that queries already translated against it can finish. */
  scheduleDrop(name: string): void {
    setTimeout(() => this.run(`DROP TABLE IF EXISTS ${name}`).catch(console.error), 10_000);
  }

  /** Stores lines of encoded fields in one statement, replacing rows with the same key. */
  async load(name: string, columns: string[], chunks: Buffer[]): Promise<void> {
    function* generatePackets() {
      const size = 1 << 20;
      for (const chunk of chunks) {
        for (let index = 0; index < chunk.length; index += size)
          yield chunk.subarray(index, index + size);
      }
    }
    const query = {
      sql: `LOAD DATA LOCAL INFILE 'rows' REPLACE INTO TABLE ${name} CHARACTER SET utf8mb4 (${columns})`,
      infileStreamFactory: () => Readable.from(generatePackets()),
    };
    const [result] = await this.pool.promise().query(query);
    if ('warningStatus' in result && result.warningStatus) {
      throw new Error(`MariaDB changed a value while storing it in ${name}`);
    }
  }
}
