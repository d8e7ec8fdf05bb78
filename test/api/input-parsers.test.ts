// Tests every parser of user-supplied text with malformed and very long input.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseJdbcUrl } from '../../src/api/jdbc-url';
import { parseOffset as parseMysqlOffset } from '../../src/cdc/mysql/position';
import { parseOffset as parsePostgresOffset } from '../../src/cdc/postgres/position';
import { convertScript } from '../../src/cli/convert/convert-script';
import { InputError } from '../../src/cli/input';
import { parseManifest } from '../../src/cli/manifest/manifest';
import { StallError } from '../../src/common/errors';
import { redactSecrets } from '../../src/common/redact';
import { parseStartAfterKey, parseLocation } from '../../src/s3/location';
import { parseInsert } from '../../src/sql/insert-statement';
import { readRowWiseSelect } from '../../src/sql/select-shape';
import { SqlError } from '../../src/sql/tokenizer';
import { parseResyncTables } from '../../src/worker/tables/resync-request';
import { MANIFEST } from '../cli/support';
import { generateMutations } from '../support/mutations';

const parseS3Uri = (uri: string) => parseLocation({ uri, format: 'csv', usePathStyle: false });
const DORIS = { dorisUrl: 'http://doris.invalid:8030', dorisUser: 'root' };

/** A name, a valid sample, its parser, and the only error class that the parser may throw. */
const PARSERS: [string, string, (text: string) => unknown, unknown][] = [
  [
    'statement',
    "INSERT INTO d.t (a, `b`) SELECT s.* EXCEPT (c), f(a, 'x') b FROM cdc_stream() s /* c */ ORDER BY 1",
    (sql) => readRowWiseSelect(parseInsert(sql).query),
    SqlError,
  ],
  [
    'script',
    `USE d; CREATE JOB j PROPERTIES ("session.a" = "1") ON STREAMING DO INSERT INTO t SELECT *
     FROM S3("uri" = "s3://b/*", "format" = "csv"); CREATE JOB k ON STREAMING FROM MYSQL (
     "jdbc_url" = "jdbc:mysql://h", "user" = "u", "database" = "d", "table.t.exclude_columns" = "a,b")
     TO DATABASE d`,
    (sql) => convertScript('jobs.sql', sql, DORIS),
    InputError,
  ],
  ['manifest', MANIFEST, (text) => parseManifest('job.yaml', text), InputError],
  [
    'MySQL GTID set',
    '{"gtids":"3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5:7"}',
    (text) => parseMysqlOffset('mysql', text),
    StallError,
  ],
  [
    'MariaDB GTID set',
    '{"gtids":"0-1-9,1-2-7"}',
    (text) => parseMysqlOffset('mariadb', text),
    StallError,
  ],
  [
    'binlog position',
    '{"file":"b.01","pos":154}',
    (text) => parseMysqlOffset('mysql', text),
    StallError,
  ],
  ['LSN', '{"lsn":"16/B374D848"}', parsePostgresOffset, StallError],
  [
    'S3 offset',
    'd/1.csv',
    (fileName) => parseStartAfterKey(JSON.stringify({ fileName }), parseS3Uri('s3://b/*')),
    StallError,
  ],
  [
    'S3 uri',
    'https://b.s3.us-west-1.amazonaws.com/d/**/[!a-c]?{1..3,7}{a,b*}\\*.csv',
    (uri) => parseS3Uri(uri).glob.matches('d/e/xy2b*.csv'),
    StallError,
  ],
  ['JDBC URL', 'jdbc:mysql://a:1,[::1]:2/d%C3%A9?x=GMT+8&amp;y', parseJdbcUrl, undefined],
  ['resync request', '1:["a","b"]', parseResyncTables, StallError],
  ['message', 'no answer from http://user:password@host/path', redactSecrets, undefined],
];

const EDIT_CHARACTERS = [...'\'"`\\/*?!-#&%:;,.=@()[]{}<>|01a \né😀\0'];
const RUN_LENGTH = 20_000;

describe.each(PARSERS)('a %s', (_, sample, parse, errorClass) => {
  const getOutcome = (text: string) => {
    try {
      parse(text);
      return 'parsed';
    } catch (error) {
      if (errorClass && error instanceof (errorClass as typeof Error)) return 'rejected';
      return `${JSON.stringify(text.slice(0, 300))} threw ${error}`;
    }
  };
  const findUnexpectedOutcomes = (texts: string[]) =>
    texts.map(getOutcome).filter((outcome) => outcome !== 'parsed' && outcome !== 'rejected');

  test('with random edits is parsed, or rejected with the expected error class', () => {
    expect(getOutcome(sample)).toBe('parsed');
    const count = Math.min(Math.ceil(60_000 / sample.length), 500);
    const texts = generateMutations([...sample], fc.constantFrom(...EDIT_CHARACTERS), count);
    expect(findUnexpectedOutcomes(texts.map((characters) => characters.join('')))).toEqual([]);
  });

  test('with a long run of one character causes no stack overflow', () => {
    const texts = [...'([{*:,1'].map((character) => {
      const index = Math.floor(sample.length * 0.8);
      return sample.slice(0, index) + character.repeat(RUN_LENGTH) + sample.slice(index);
    });
    expect(findUnexpectedOutcomes(texts)).toEqual([]);
  });
});

test('the database of a JDBC URL is decoded as the drivers decode it', () => {
  expect(parseJdbcUrl('jdbc:postgresql://h/R&D=a+b%2F%C3%A9?x=1')?.database).toBe('R&D=a b/é');
});
