import { readInsert, InsertStatement } from './insert-statement';
import { Property, readProperties } from './properties';
import { TokenCursor } from './token-cursor';
import { DORIS_DIALECT, isToken, scanTokens, Token } from './tokenizer';

/** `FROM MYSQL (…) TO DATABASE db (…)`. */
export interface MirrorClause {
  sourceType: 'MYSQL' | 'POSTGRES';
  source: Property[];
  database: string;
  target: Property[];
}

/** `CREATE JOB … ON STREAMING`. */
export interface CreateJob {
  name: string;
  line: number;
  properties: Property[];
  comment?: string;
  body: MirrorClause | InsertStatement;
}

/** Splits `sql` into statements. Pasted SQL often omits semicolons, so CREATE also starts one. */
export function splitScript(sql: string): TokenCursor[] {
  const statements: Token[][] = [[]];
  let previous: Token | undefined;
  for (const token of scanTokens(sql, DORIS_DIALECT)) {
    const isTerminator = isToken(token, ';');
    if (isTerminator || (isToken(token, 'CREATE') && !isToken(previous, '.'))) statements.push([]);
    if (!isTerminator) statements[statements.length - 1].push(token);
    previous = token;
  }
  return statements.filter(({ length }) => length > 0).map((tokens) => new TokenCursor(tokens));
}

/** Also true for a typo in CREATE JOB, so that the statement is not mistaken for another kind. */
export function isCreateJob(statement: TokenCursor): boolean {
  const { tokens } = statement;
  return (
    statement.isAt('CREATE', 'JOB') ||
    tokens.some((token, i) => isToken(token, 'ON') && isToken(tokens[i + 1], 'STREAMING'))
  );
}

export function readCreateJob(cursor: TokenCursor): CreateJob {
  const line = cursor.peek()?.line ?? 1;
  cursor.expect('CREATE', 'JOB');
  const [name] = cursor.readQualifiedName("the job's name").reverse();
  const properties = cursor.accept('PROPERTIES') ? readProperties(cursor) : [];
  if (cursor.isAt('ON', 'SCHEDULE'))
    throw cursor.createError('only ON STREAMING jobs can be converted');
  cursor.expect('ON', 'STREAMING');
  const comment = cursor.accept('COMMENT')
    ? cursor.readToken('a quoted comment', 'string')
    : undefined;
  const body = cursor.accept('DO') ? readInsert(cursor) : readMirrorClause(cursor);
  return { name, line, properties, comment: comment?.text, body };
}

function readMirrorClause(cursor: TokenCursor): MirrorClause {
  if (!cursor.accept('FROM')) throw cursor.createUnexpectedError('DO or FROM');
  const sourceType = cursor.acceptAny('MYSQL', 'POSTGRES');
  if (!sourceType) throw cursor.createUnexpectedError('MYSQL or POSTGRES');
  const source = readProperties(cursor);
  cursor.expect('TO', 'DATABASE');
  const database = cursor.readName('the target database');
  const target = cursor.isAt('(') ? readProperties(cursor) : [];
  if (!cursor.isAtEnd) throw cursor.createUnexpectedError('a semicolon');
  return { sourceType, source, database, target };
}
