import { registerSecret } from '../common/redact';
import type { CertificateRef, KeyRef } from './spec';

/** Reads the job's current Secrets and ConfigMaps. A missing key throws `StallError`. */
export interface Credentials {
  /** Returns the empty string if `ref` is undefined. */
  getSecret(ref: KeyRef | undefined): Promise<string>;
  /** Returns one or more PEM certificates. */
  getCertificate(ref: CertificateRef | undefined): Promise<string | undefined>;
}

/** Returns the value in a Secret key's `content`, and registers it for redaction. */
export function parseAndRegisterSecret(content: string): string {
  // `echo password | base64` and YAML's `|` both leave a line break at the end.
  const value = content.replace(/\r?\n$/, '');
  registerSecret(value);
  return value;
}
