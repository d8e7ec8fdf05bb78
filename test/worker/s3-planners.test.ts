import { describe, expect, test } from 'vitest';
import { detectCapabilities } from '../../src/doris/capabilities';
import { JobStatement } from '../../src/worker/statements/job-statement';
import { BatchPlanner } from '../../src/worker/statements/s3/batch-planner';
import { CsvPlanner } from '../../src/worker/statements/s3/csv-planner';
import { JsonPlanner } from '../../src/worker/statements/s3/json-planner';
import { StatementColumns } from '../../src/worker/statements/s3/statement-columns';

const TARGET = { columns: [{ name: 'id' }, { name: 'word' }] };

/** Plans `files` for an INSERT into `t (id, word)`. */
async function planFiles(
  format: string,
  select: string,
  files: string[],
  { options = {}, layout = {}, version = '4.1.3', partitionKeys = [] } = {},
) {
  const sql = `INSERT INTO db.t SELECT ${select} FROM S3()`;
  const statement = new JobStatement({ sql, source: { s3: {} }, target: {} });
  const columns = new StatementColumns(statement, TARGET, partitionKeys);
  const capabilities = detectCapabilities(`doris version ${version}`);
  const jsonOptions = { read_json_by_line: 'true', ...options };
  const planner =
    format === 'json'
      ? new JsonPlanner(capabilities, columns, jsonOptions, async () => undefined)
      : new CsvPlanner(capabilities, columns, format, { enclose: '', ...options }, partitionKeys);
  const samples = files.map((text) => planner.parseSample(text, true));
  return (await planner.planFiles(samples, layout)).plans;
}

const getSelectLists = (plans) => plans.map(({ selectItems }) => selectItems.join(', '));

describe('CSV', () => {
  test("SELECT * maps columns by name if the header has the target's names", async () => {
    const files = ['word,extra,id\na,b,1\n', 'ID\n2\n'];
    expect(getSelectLists(await planFiles('csv_with_names', '*', files))).toEqual([
      'c3 AS `id`, c1 AS `word`',
      'c1 AS `id`, CAST(NULL AS string) AS `word`',
    ]);
  });

  test("a header with the target's names does not make a column of the next file NULL", async () => {
    const layout = { header: ['id', 'text'] };
    const files = ['id,word\n1,a\n', 'id,text\n2,b\n'];
    await expect(planFiles('csv_with_names', '*', files, { layout })).rejects.toThrow(
      /no column "word"/,
    );
  });

  test.each(['*', '*, now()'])(
    'SELECT %s reads a column that was added to the files',
    async (select) => {
      const layout = { header: ['text'] };
      const plans = await planFiles('csv_with_names', select, ['n,text\n1,a\n'], { layout });
      expect(getSelectLists(plans)).toEqual(['c1 AS `n`, c2 AS `text`']);
    },
  );

  test('a new column is not loaded into a target column of another name', async () => {
    const layout = { header: ['id'] };
    await expect(planFiles('csv_with_names', '*', ['id,extra\n1,a\n'], { layout })).rejects.toThrow(
      /no column "word"/,
    );
  });

  test('csv_schema types follow their columns', async () => {
    const options = { csv_schema: 'id:int;word:string' };
    const [plan] = await planFiles('csv_with_names', 'id', ['word,id\na,1\n'], { options });
    expect(plan.properties.csv_schema).toBe('c1:string;c2:int;c3:string');
  });

  test.each([
    ['the first file', 'c1', {}, 'c4 IS NULL'],
    ['an earlier batch', 'c1', { fieldCount: 2 }, 'c3 IS NULL'],
    ['the highest field in the statement', 'c3', { fieldCount: 2 }, 'c4 IS NULL'],
    ['the first file and not an alias', 'c1 AS c9', {}, 'c4 IS NULL'],
    ['the target table of SELECT *', '*', {}, 'c3 IS NULL'],
  ])('without a header, %s sets the field count', async (_, select, layout, expected) => {
    const [plan] = await planFiles('csv', select, ['1,a,b\n'], { layout });
    expect(plan.filter).toBe(expected);
  });

  test('with partition keys, Doris gets no schema, so extra fields cannot be skipped', async () => {
    const [plan] = await planFiles('csv', 'c1, day', ['1,a\n'], { partitionKeys: ['day'] });
    expect(plan.properties.csv_schema).toBeUndefined();
    expect(plan.validation.rules).toMatchObject([{ violation: 'c3', isSkippable: false }]);
  });

  test.each([
    ['2.1.5', '\r\n'],
    ['2.1.6', undefined],
  ])('Doris %s gets the line delimiter %j for a CR LF file', async (version, expected) => {
    const [plan] = await planFiles('csv', '*', ['1,a\r\n'], { version });
    expect(plan.properties.line_delimiter).toBe(expected);
  });
});

describe('JSON', () => {
  test('lower-case keys of the first row need no paths', async () => {
    const plans = await planFiles('json', '*', ['{"word":"a","id":1}\n']);
    expect(plans[0].properties).toEqual({});
    expect(getSelectLists(plans)).toEqual(['`id` AS `id`, `word` AS `word`']);
  });

  test('a sparse first row does not change the keys that SELECT * reads', async () => {
    const layout = { jsonKeys: ['id', 'text'] };
    const plans = await planFiles('json', '*', ['{"id":1}\n{"id":2,"text":"a"}\n'], { layout });
    expect(getSelectLists(plans)).toEqual(['`id` AS `id`, `text` AS `text`']);
  });

  test.each(['*', '*, now()'])(
    'SELECT %s reads a key that was added to the files',
    async (select) => {
      const layout = { jsonKeys: ['text'] };
      const plans = await planFiles('json', select, ['{"n":1,"text":"a"}\n'], { layout });
      expect(getSelectLists(plans)).toEqual(['`n` AS `n`, `text` AS `text`']);
    },
  );

  test.each([
    ['2.1.11', 2],
    ['3.0.4', 1],
  ])('without paths, Doris %s needs %i validation rules', async (version, expectedCount) => {
    const [plan] = await planFiles('json', 'id', ['{"id":1}\n'], { version });
    expect(plan.validation.rules).toHaveLength(expectedCount);
  });

  test('a row without any key of the statement gets a path, so that Doris keeps it', async () => {
    const [plan] = await planFiles('json', 'word', ['{"word":"a"}\n{"id":1}\n']);
    expect(JSON.parse(plan.properties.jsonpaths)).toEqual(['$."word"', '$."id"']);
  });

  test("the user's paths are all read, so that pruning cannot shift them", async () => {
    const options = { jsonpaths: '["$.a.id", "$.word[0]"]' };
    const [plan] = await planFiles('json', 'word', ['{"word":["a"]}\n'], { options });
    expect(plan.filter).toBe('coalesce(length(`id`), length(`word`), 0) >= 0');
  });
});

test.each([
  ['*', ['word', 'id'], undefined, '(SELECT `id`, `word` FROM S3()) `s3_rows`'],
  ['*', ['text', 'N'], ['n', 'text'], '(SELECT `n`, `text` FROM S3()) `s3_rows`'],
  ['*, 1', ['text', 'n'], ['n', 'text'], '(SELECT `n`, `text` FROM S3()) `s3_rows`'],
  ['*', ['n', 'text'], ['n', 'text'], 'S3()'],
  ['*', ['n', 'renamed'], ['n', 'text'], 'S3()'],
  ['n, text', ['text', 'n'], ['n', 'text'], 'S3()'],
])(
  'SELECT %s over Parquet columns %j, after %j, reads %s',
  async (select, names, header, expected) => {
    const sql = `INSERT INTO db.t SELECT ${select} FROM S3()`;
    const spec = { sql, source: { s3: { format: 'parquet' } }, target: {}, properties: {} };
    const s3 = { options: {}, buildCall: async () => 'S3()', readColumnNames: async () => names };
    const planner = new BatchPlanner({}, {}, s3, new JobStatement(spec), TARGET, spec);
    expect((await planner.planBatch([{ key: 'a.parquet' }], { header })).relation).toBe(expected);
  },
);

test.each([
  ['csv', '1;a\n', {}, /reads 2 fields.*column_separator/],
  ['csv_with_names', 'id;word\n1;a\n', {}, /one field that contains ";"/],
  ['csv_with_names', 'id,word,ID\n1,a,2\n', {}, /column "id" twice/],
  ['csv_with_names', 'id,"word\n1,a\n', { enclose: '"' }, /header extends to the end/],
  ['json', '{"id":1}{"id":2}', {}, /no line break separates/],
  ['json', '{"id":1}\n{"ID":2}\n', {}, /both the keys "id" and "ID"/],
])('the %s file %j is rejected with its cause', async (format, text, options, expected) => {
  await expect(planFiles(format, '*', [text], { options })).rejects.toThrow(expected);
});
