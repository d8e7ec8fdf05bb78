import { expect, test } from 'vitest';
import { redactSecrets, registerSecret } from '../../src/common/redact';

test('a secret that contains another secret is fully redacted', () => {
  registerSecret('minio');
  registerSecret('minio-7Hq2x');
  expect(redactSecrets('minio and minio-7Hq2x')).toBe('*** and ***');
});
