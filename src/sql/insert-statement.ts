import { Property, readProperties } from './properties';
import { TokenCursor } from './token-cursor';
import { DORIS_DIALECT, isToken, splitStatements, SqlError, Token, tokenize } from './tokenizer';

/** `S3(…)` or `cdc_stream(…)`. Offsets are into the SQL text. */
export interface SourceCall {
  kind: 's3' | 'cdc_stream';
  /** The range from the function name to its closing parenthesis, excluding the alias. */
  start: number;
  end: number;
  line: number;
  alias?: string;
  properties: Property[];
}

/** `INSERT INTO [db.]t [(columns)] query`. Offsets are into the SQL text. */
export interface InsertStatement {
  target: { catalog?: string; database?: string; table: string };
  columns?: string[];
  /** The offset at which to insert ` WITH LABEL x`. */
  labelOffset: number;
  /** The tokens after the column list, to the end. */
  query: Token[];
  call: SourceCall;
  /** The range of the statement, excluding surrounding comments and the semicolon. */
  start: number;
  end: number;
}

/** The keywords that can follow a relation, and so are not an alias. */
const KEYWORDS_AFTER_RELATION = new Set(
  `ASOF CROSS EXCEPT FULL GROUP HAVING INNER INTERSECT JOIN LATERAL LEFT LIMIT MINUS NATURAL ON ORDER
   QUALIFY RIGHT UNION USING WHERE`.split(/\s+/),
);

/** Parses a job's INSERT statement. Throws `SqlError` if it is invalid. */
export function parseInsert(sql: string): InsertStatement {
  const [tokens = [], secondStatement] = splitStatements(tokenize(sql, DORIS_DIALECT));
  if (secondStatement)
    throw new SqlError(secondStatement[0].line, 'a job runs one statement, and this is a second');
  return readInsert(new TokenCursor(tokens));
}

/** Reads from the cursor to the end of its tokens. */
export function readInsert(cursor: TokenCursor): InsertStatement {
  const start = cursor.peek()?.start ?? 0;
  cursor.expect('INSERT', 'INTO');
  const [table, database, catalog] = cursor.readQualifiedName('the target table').reverse();
  cursor.accept('TEMPORARY');
  if (cursor.acceptAny('PARTITION', 'PARTITIONS')) cursor.skip();
  const labelOffset = cursor.tokens[cursor.index - 1].end;
  if (cursor.isAt('WITH', 'LABEL') && !isToken(cursor.peek(2), 'AS')) {
    throw cursor.createError('remove WITH LABEL: the job assigns a unique label to each batch');
  }
  const hasColumns = cursor.isAt('(') && !['SELECT', 'WITH', '('].some((x) => cursor.isAt('(', x));
  const columns = hasColumns ? cursor.readList(() => cursor.readName('a column name')) : undefined;
  const query = cursor.tokens.slice(cursor.index);
  const call = readSingleSourceCall(cursor);
  const { end } = query[query.length - 1];
  return { target: { catalog, database, table }, columns, labelOffset, query, call, start, end };
}

function readSingleSourceCall(cursor: TokenCursor): SourceCall {
  let call: SourceCall | undefined;
  let depth = 0;
  while (!cursor.isAtEnd) {
    const kind = peekCallKind(cursor);
    if (kind && call)
      throw cursor.createError('a job reads one S3() or cdc_stream(); this is a second');
    if (kind) call = readSourceCall(cursor, kind);
    else if (cursor.accept('(')) depth++;
    else if (!cursor.accept(')')) cursor.next();
    else if (--depth < 0) throw cursor.createError('unmatched )');
  }
  if (depth > 0) throw cursor.createUnexpectedError(')');
  if (!call) throw cursor.createError('the statement must select FROM S3() or FROM cdc_stream()');
  return call;
}

function peekCallKind(cursor: TokenCursor): SourceCall['kind'] | undefined {
  const token = cursor.peek();
  const name = token?.kind === 'string' ? undefined : token?.text.toLowerCase();
  if (name !== 's3' && name !== 'cdc_stream') return undefined;
  const isRelationPosition = ['FROM', 'JOIN', ',', '('].some((x) => isToken(cursor.peek(-1), x));
  // `WITH a AS (…), s3 (x, y) AS (…)` defines a common table expression.
  const hasColumnList = cursor.peek(2)?.kind !== 'string' && !isToken(cursor.peek(3), '=');
  const hasProperties = isToken(cursor.peek(2), ')') || !hasColumnList;
  return isRelationPosition && isToken(cursor.peek(1), '(') && hasProperties ? name : undefined;
}

function readSourceCall(cursor: TokenCursor, kind: SourceCall['kind']): SourceCall {
  const { start, line } = cursor.next();
  const properties = readProperties(cursor);
  const { end } = cursor.tokens[cursor.index - 1];
  const next = cursor.peek();
  const hasAlias =
    cursor.accept('AS') ||
    next?.kind === 'name' ||
    (next?.kind === 'word' && !KEYWORDS_AFTER_RELATION.has(next.text.toUpperCase()));
  const alias = hasAlias ? cursor.readName('an alias') : undefined;
  return { kind, start, end, line, alias, properties };
}
