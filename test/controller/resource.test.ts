import { describe, expect, test } from 'vitest';
import { API_VERSION, KIND } from '../../src/api/resource';
import { jobSpec } from '../../src/api/spec';
import { INVALID_SPECS, createPostgresSpec, VALID_SPECS } from '../api/specs';
import { waitUntil } from '../support/wait-until';
import { getConditions, useOperator } from './support';

const buildManifest = (name, spec) =>
  JSON.stringify({ apiVersion: API_VERSION, kind: KIND, metadata: { name }, spec });

describe('the resource', () => {
  const fixture = useOperator();

  test('the API server accepts valid specs, and applies the defaults of the schema', async () => {
    for (const [index, [, spec]] of VALID_SPECS.entries()) {
      const created = await fixture.ns.createJob(`valid-${index}`, { ...spec, suspend: true });
      expect(jobSpec.parse(created.spec)).toEqual(jobSpec.parse({ ...spec, suspend: true }));
      expect(created.spec).toMatchObject({ properties: { s3: { maxBatchFiles: 256 } } });
      expect(created.status).toEqual({ observedGeneration: -1 });
    }
  });

  test('the API server rejects schema violations; other invalid specs stall with the field path', async () => {
    for (const [index, [field, spec, isSchemaViolation]] of INVALID_SPECS.entries()) {
      const creation = fixture.ns.createJob(`invalid-${index}`, spec);
      if (isSchemaViolation) {
        await expect(creation, field).rejects.toMatchObject({ code: 422 });
        continue;
      }
      await creation;
      const status = await fixture.ns.waitForReason(`invalid-${index}`, 'InvalidSpec');
      expect(status.errorMsg).toContain(`spec.${field} `);
      expect(getConditions(status)).toEqual({ Ready: 'False', Stalled: 'True' });
      expect(status.worker).toBeUndefined();
    }
  });

  test('a misspelled field is never silently replaced by a default', async () => {
    const misspelled = buildManifest('typo', createPostgresSpec({ includeTable: ['orders'] }));
    await waitUntil(() => fixture.ns.runKubectl(['explain', 'sjob.spec']));
    for (const flag of ['--validate=true', '--server-side']) {
      const applied = fixture.ns.runKubectl(['apply', flag, '-f-'], misspelled);
      await expect(applied).rejects.toThrow('includeTable');
    }
    await fixture.ns.runKubectl(['apply', '--validate=false', '-f-'], misspelled);
    const status = await fixture.ns.waitForReason('typo', 'InvalidSpec');
    expect(status.errorMsg).toContain('includeTable is not a field (did you mean includeTables?)');
    await fixture.ns.runKubectl(['apply', '-f-'], buildManifest('typo', createPostgresSpec()));
    await fixture.ns.waitForReason('typo', 'Starting');
  });

  test('kubectl explains fields and lists jobs', async () => {
    await fixture.startJob('listed');
    const explained = await waitUntil(() =>
      fixture.ns.runKubectl(['explain', 'sjob.spec.target.url']),
    );
    expect(explained).toContain("A frontend's HTTP address");
    expect(await fixture.ns.runKubectl(['get', 'sjob', 'listed'])).toMatch(
      /READY +PHASE +REASON +LAG +ROWS +AGE\nlisted +True +Running +Running +0 +1 /,
    );
  });

  test('applying a manifest again, also server-side, changes nothing', async () => {
    const text = buildManifest('again', createPostgresSpec());
    await fixture.ns.runKubectl(['apply', '--server-side', '-f-'], text);
    const { worker } = await fixture.ns.waitForReason('again', 'Starting');
    await fixture.ns.runKubectl(['apply', '--server-side', '-f-'], text);
    await fixture.ns.runKubectl(['apply', '-f-'], text);
    const { metadata, status } = await fixture.ns.getJob('again');
    expect([metadata.generation, status?.worker?.pod]).toEqual([1, worker?.pod]);
  });
});
