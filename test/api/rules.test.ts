import fs from 'fs';
import { expect, test } from 'vitest';
import { generateCrd } from '../../scripts/generate/crd';
import { generateFieldReference } from '../../scripts/generate/field-reference';
import {
  validateFixedFields,
  getFixedFields,
  createFixedFieldsUpdate,
  restoreOriginalSource,
} from '../../src/api/fixed-fields';
import { parseSpec } from '../../src/api/parse-spec';
import { formatSpecProblems } from '../../src/api/rules';
import { jobSpec } from '../../src/api/spec';
import {
  INVALID_SPECS,
  createMysqlSpec,
  createPostgresSpec,
  createS3Spec,
  VALID_SPECS,
} from './specs';

test('the CRD and the field reference are current (else run `npm run generate`)', () => {
  expect(fs.readFileSync('crds/streamingjobs.yaml', 'utf8')).toBe(generateCrd());
  expect(fs.readFileSync('docs/fields.md', 'utf8')).toBe(generateFieldReference());
});

test.each(VALID_SPECS)('a valid spec has no problems: %s', (_name, spec) => {
  expect(parseSpec(spec).problems).toEqual([]);
});

test.each(INVALID_SPECS)('an invalid %s is reported by its field path', (field, spec) => {
  expect(parseSpec(spec).problems.map((problem) => problem.field)).toEqual([`spec.${field}`]);
});

test('a misspelled field is reported with a suggestion, and the other fields are parsed', () => {
  const { spec, problems } = parseSpec(createPostgresSpec({ include_tables: ['orders'] }));
  expect(formatSpecProblems(problems)).toBe(
    'spec.source.postgres.include_tables is not a field (did you mean includeTables?)',
  );
  expect(spec).toEqual(jobSpec.parse(createPostgresSpec()));
});

const createCheckpointedStatus = (spec) => ({
  fixedFields: getFixedFields(jobSpec.parse(spec)),
  checkpoint: { version: 1, progress: {} },
});

test('hosts, credentials and the query are mutable; fields that a checkpoint depends on are not', () => {
  const findRejectedFields = (before, after) =>
    validateFixedFields(
      { ...createCheckpointedStatus(before), catalog: 'tables' },
      jobSpec.parse(after),
    ).map((x) => x.field);
  const moved = createPostgresSpec({
    jdbcUrl: 'jdbc:postgresql://new.invalid/shop',
    user: 'other',
  });
  expect(findRejectedFields(createPostgresSpec(), moved)).toEqual([]);
  expect(
    findRejectedFields(createPostgresSpec(), createPostgresSpec({ schema: 'x', slotName: 'mine' })),
  ).toEqual(['spec.source.postgres.schema', 'spec.source.postgres.slotName']);
  expect(findRejectedFields(createPostgresSpec(), createMysqlSpec())).toEqual(['spec.source']);
  const createS3JobWithSql = (sql) => createS3Spec({}, { sql });
  expect(
    findRejectedFields(
      createS3Spec(),
      createS3JobWithSql('insert into `db`.`t` (a) select 1 from s3()'),
    ),
  ).toEqual([]);
  expect(
    findRejectedFields(createS3Spec(), createS3JobWithSql('INSERT INTO db.u SELECT * FROM S3()')),
  ).toEqual(['spec.sql']);
});

test('before the first load, only the fields that identify the slot and publication are immutable', () => {
  const applyEdit = (before, after) => {
    const [job, spec] = [createCheckpointedStatus(before), jobSpec.parse(after)];
    return [
      validateFixedFields(job, spec).map((x) => x.field),
      createFixedFieldsUpdate(job, spec).checkpoint,
    ];
  };
  expect(
    applyEdit(createPostgresSpec(), createPostgresSpec({ schema: 'x', slotName: 'mine' })),
  ).toEqual([['spec.source.postgres.slotName'], undefined]);
  expect(applyEdit(createPostgresSpec(), createMysqlSpec())[0]).toEqual(['spec.source']);
  expect(applyEdit(createMysqlSpec(), createS3Spec())).toEqual([[], { version: 1 }]);
  expect(applyEdit(createS3Spec(), createS3Spec({ uri: 's3://other/*' }))).toEqual([[], undefined]);
});

test('cleanup uses the original slot and database with the current host', () => {
  const stored = getFixedFields(jobSpec.parse(createPostgresSpec()));
  const jdbcUrl = 'jdbc:postgresql://new.invalid';
  const currentSpec = jobSpec.parse(
    createPostgresSpec({ jdbcUrl, database: 'other', slotName: 'theirs' }),
  );
  expect(restoreOriginalSource(stored, currentSpec)).toEqual(
    jobSpec.parse(createPostgresSpec({ jdbcUrl })),
  );
  expect(restoreOriginalSource(stored, jobSpec.parse(createMysqlSpec()))).toBeUndefined();
});
