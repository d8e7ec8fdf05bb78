import type { TokenCursor } from '../../../sql/token-cursor';
import { isToken, SqlError } from '../../../sql/tokenizer';
import { ColumnClause, readColumn } from './column-definition';
import type { StatementContext } from './context';
import {
  acceptCharsetKeyword,
  isAtClauseEnd,
  ForeignKey,
  readCharset,
  readCollationCharset,
  readKeyColumns,
  readReference,
  readTableName,
  skipClause,
  TableName,
} from './syntax';

/** An ALTER TABLE clause that affects replication. `optional` represents IF [NOT] EXISTS. */
export type Alteration =
  | { kind: 'addColumn'; column: ColumnClause; optional: boolean }
  | { kind: 'changeColumn'; name: string; column: ColumnClause; optional: boolean }
  | { kind: 'renameColumn'; name: string; to: string; optional: boolean }
  | { kind: 'dropColumn'; name: string; optional: boolean }
  | { kind: 'addPrimaryKey'; columns: string[] }
  | { kind: 'dropIndex'; primary: boolean }
  | { kind: 'addForeignKey'; key: ForeignKey }
  | { kind: 'defaultCharset' | 'convertCharset'; charset: string }
  | { kind: 'rename'; to: TableName }
  /** The effect on the rows, including those of `otherTable`, cannot be derived from the text. */
  | { kind: 'opaque'; cause: string; otherTable?: TableName };

const INDEX_KEYWORDS = ['INDEX', 'KEY', 'UNIQUE', 'FULLTEXT', 'SPATIAL', 'CHECK'];
const IGNORED_CLAUSES = ['ALTER', 'FORCE', 'ENABLE', 'DISABLE', 'WITH', 'WITHOUT'];
const PARTITION_MAINTENANCE_KEYWORDS = [
  'ADD',
  'ANALYZE',
  'CHECK',
  'COALESCE',
  'OPTIMIZE',
  'REBUILD',
];
const IGNORED_OPTIONS = [
  ...['ALGORITHM', 'LOCK', 'AUTO_INCREMENT', 'COMMENT', 'ROW_FORMAT', 'KEY_BLOCK_SIZE'],
  ...['STATS_AUTO_RECALC', 'STATS_PERSISTENT', 'STATS_SAMPLE_PAGES', 'AUTOEXTEND_SIZE'],
  ...['COMPRESSION', 'ENCRYPTION', 'ENCRYPTED', 'ENCRYPTION_KEY_ID', 'TABLESPACE', 'STORAGE'],
  ...['PAGE_COMPRESSED', 'PAGE_COMPRESSION_LEVEL', 'AVG_ROW_LENGTH', 'MAX_ROWS', 'MIN_ROWS'],
  ...['CHECKSUM', 'DELAY_KEY_WRITE', 'PACK_KEYS', 'SECONDARY_ENGINE'],
];

const ROWS_MOVED_CAUSE = 'moved or removed rows without logging them';

/** Reads the clauses after the table name. A clause that cannot be parsed becomes `opaque`. */
export function readAlterations(
  cursor: TokenCursor,
  table: TableName,
  context: StatementContext,
): Alteration[] {
  const reader = new ClauseReader(cursor, table, context);
  while (!cursor.isAtEnd) {
    const start = cursor.index;
    try {
      reader.readClause();
      if (!isAtClauseEnd(cursor)) throw cursor.createUnexpectedError('a comma');
    } catch (error) {
      if (!(error instanceof SqlError)) throw error;
      reader.alterations.push({ kind: 'opaque', cause: `could not be parsed (${error.problem})` });
      cursor.index = Math.max(cursor.index, start + 1);
      while (!cursor.isAtEnd && !cursor.isAt(',')) cursor.next();
    }
    cursor.acceptAny(',', ';');
  }
  if (reader.mayAlterDefault) {
    for (const alteration of reader.alterations)
      if (alteration.kind === 'addColumn') alteration.column.hasOpaqueDefault = true;
  }
  return reader.alterations;
}

class ClauseReader {
  readonly alterations: Alteration[] = [];
  /** ALTER COLUMN can set the default of a column that the same statement adds. */
  mayAlterDefault = false;

  constructor(
    private readonly cursor: TokenCursor,
    private readonly table: TableName,
    private readonly context: StatementContext,
  ) {}

  readClause(): void {
    const { cursor } = this;
    this.mayAlterDefault ||= cursor.isAt('ALTER');
    if (cursor.isAt('PARTITION', 'BY') || cursor.isAt('REMOVE') || cursor.isAt('ORDER', 'BY')) {
      this.skipRemainingTokens();
    } else if (isToken(cursor.peek(1), 'PARTITION') && !cursor.isAt('FORCE'))
      this.readPartitionClause();
    else if (cursor.accept('CONVERT', 'TABLE'))
      this.recordRowMovement(this.readQualifiedTableName());
    else if (cursor.acceptAny('DISCARD', 'IMPORT')) this.recordRowMovement();
    else if (cursor.accept('ADD')) this.readAddClause();
    else if (cursor.accept('DROP')) this.readDropClause();
    else if (cursor.isAt('CHANGE') || cursor.isAt('MODIFY')) this.readChangeClause();
    else if (cursor.accept('RENAME')) this.readRenameClause();
    else if (cursor.accept('CONVERT', 'TO') && acceptCharsetKeyword(cursor)) {
      this.alterations.push({ kind: 'convertCharset', charset: readCharset(cursor) });
      if (cursor.accept('COLLATE')) cursor.next();
    } else if (cursor.acceptAny(...IGNORED_CLAUSES)) skipClause(cursor);
    else {
      do this.readTableOption();
      while (!isAtClauseEnd(cursor));
    }
  }

  private readPartitionClause(): void {
    const { cursor } = this;
    if (cursor.acceptAny(...PARTITION_MAINTENANCE_KEYWORDS)) return this.skipRemainingTokens();
    const isReorganize = cursor.isAt('REORGANIZE');
    while (!cursor.isAtEnd && !cursor.isAt('TABLE') && !cursor.isAt('VALUES', 'IN')) cursor.next();
    // New ranges must cover the old ones, whereas new lists delete the rows that they omit.
    if (isReorganize && cursor.isAtEnd) return;
    this.recordRowMovement(cursor.accept('TABLE') ? this.readQualifiedTableName() : undefined);
  }

  private recordRowMovement(otherTable?: TableName): void {
    this.alterations.push({ kind: 'opaque', cause: ROWS_MOVED_CAUSE, otherTable });
    this.skipRemainingTokens();
  }

  private readAddClause(): void {
    const { cursor } = this;
    if (cursor.accept('CONSTRAINT')) {
      cursor.accept('IF', 'NOT', 'EXISTS');
      if (!['PRIMARY', 'FOREIGN', ...INDEX_KEYWORDS].some((word) => cursor.isAt(word)))
        cursor.readName();
    }
    if (cursor.accept('PRIMARY', 'KEY')) {
      if (cursor.isAt('IF')) throw cursor.createUnexpectedError('columns');
      this.alterations.push({ kind: 'addPrimaryKey', columns: readKeyColumns(cursor) });
      skipClause(cursor);
    } else if (cursor.accept('FOREIGN', 'KEY')) {
      const columns = readKeyColumns(cursor);
      cursor.expect('REFERENCES');
      const key = readReference(cursor, columns, this.table.database);
      this.alterations.push({ kind: 'addForeignKey', key });
    } else if (cursor.acceptAny(...INDEX_KEYWORDS)) skipClause(cursor);
    else {
      this.rejectTemporalFeatures();
      cursor.accept('COLUMN');
      const optional = cursor.accept('IF', 'NOT', 'EXISTS');
      const columns = cursor.isAt('(')
        ? cursor.readList(() => this.readColumnClause())
        : [this.readColumnClause()];
      for (const column of columns) this.alterations.push({ kind: 'addColumn', column, optional });
    }
  }

  private readDropClause(): void {
    const { cursor } = this;
    if (cursor.accept('PRIMARY', 'KEY'))
      this.alterations.push({ kind: 'dropIndex', primary: true });
    else if (cursor.acceptAny('INDEX', 'KEY', 'CONSTRAINT')) {
      cursor.accept('IF', 'EXISTS');
      this.alterations.push(createDropIndexAlteration(cursor.readName()));
    } else if (cursor.acceptAny('FOREIGN', 'CHECK')) skipClause(cursor);
    else {
      this.rejectTemporalFeatures();
      cursor.accept('COLUMN');
      const optional = cursor.accept('IF', 'EXISTS');
      this.alterations.push({ kind: 'dropColumn', name: cursor.readName(), optional });
      cursor.acceptAny('RESTRICT', 'CASCADE');
    }
  }

  private readChangeClause(): void {
    const { cursor } = this;
    const hasNewName = cursor.acceptAny('CHANGE', 'MODIFY') === 'CHANGE';
    cursor.accept('COLUMN');
    const optional = cursor.accept('IF', 'EXISTS');
    const oldName = hasNewName ? cursor.readName() : undefined;
    const column = this.readColumnClause();
    this.alterations.push({ kind: 'changeColumn', name: oldName ?? column.name, column, optional });
  }

  private readRenameClause(): void {
    const { cursor } = this;
    if (cursor.acceptAny('INDEX', 'KEY')) skipClause(cursor);
    else if (cursor.accept('COLUMN')) {
      const optional = cursor.accept('IF', 'EXISTS');
      const name = cursor.readName();
      cursor.expect('TO');
      this.alterations.push({ kind: 'renameColumn', name, to: cursor.readName(), optional });
    } else {
      cursor.acceptAny('TO', 'AS', '=');
      this.alterations.push({ kind: 'rename', to: this.readQualifiedTableName() });
    }
  }

  private readTableOption(): void {
    const { cursor } = this;
    cursor.accept('DEFAULT');
    let charset: string | undefined;
    if (acceptCharsetKeyword(cursor)) charset = readCharset(cursor);
    else if (cursor.accept('COLLATE')) charset = readCollationCharset(cursor);
    else if (cursor.accept('ENGINE')) {
      cursor.accept('=');
      if (cursor.next().text.toUpperCase() !== 'INNODB') {
        this.alterations.push({ kind: 'opaque', cause: 'changed the storage engine' });
      }
    } else if (cursor.acceptAny(...IGNORED_OPTIONS)) {
      cursor.accept('=');
      cursor.next();
    } else throw cursor.createUnexpectedError('a known clause');
    if (charset !== undefined) this.alterations.push({ kind: 'defaultCharset', charset });
  }

  /** Rejects MariaDB clauses that would otherwise parse as columns named `system` and `period`. */
  private rejectTemporalFeatures(): void {
    const { cursor } = this;
    if (cursor.isAt('SYSTEM', 'VERSIONING') || cursor.isAt('PERIOD', 'FOR')) {
      throw cursor.createUnexpectedError('a column');
    }
  }

  private readColumnClause(): ColumnClause {
    return readColumn(this.cursor, { ...this.context, database: this.table.database });
  }

  private readQualifiedTableName(): TableName {
    return readTableName(this.cursor, this.context.database);
  }

  private skipRemainingTokens(): void {
    this.cursor.index = this.cursor.tokens.length;
  }
}

export function createDropIndexAlteration(name: string): Alteration {
  return { kind: 'dropIndex', primary: name.toUpperCase() === 'PRIMARY' };
}
