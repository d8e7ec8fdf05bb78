import type { Credentials } from '../../api/credentials';
import type { CertificateRef, KeyRef } from '../../api/spec';

/** Records the values read, so that a job that stalled on a Secret resumes when it changes. */
export class WatchedCredentials implements Credentials {
  private readonly firstReads = new Map<string, { read: () => Promise<unknown>; value: unknown }>();

  constructor(private readonly credentials: Credentials) {}

  getSecret(ref: KeyRef | undefined): Promise<string> {
    return this.readAndRecord(ref, () => this.credentials.getSecret(ref));
  }

  getCertificate(ref: CertificateRef | undefined): Promise<string | undefined> {
    return this.readAndRecord(ref, () => this.credentials.getCertificate(ref));
  }

  async hasChanged(): Promise<boolean> {
    for (const { read, value } of this.firstReads.values()) {
      if ((await read().catch(() => undefined)) !== value) return true;
    }
    return false;
  }

  reset(): void {
    this.firstReads.clear();
  }

  private async readAndRecord<T>(ref: object | undefined, read: () => Promise<T>): Promise<T> {
    const key = JSON.stringify(ref);
    const value = read();
    // Keep the first value, which a connection may still be using.
    if (!this.firstReads.has(key)) {
      this.firstReads.set(key, { read, value: await value.catch(() => undefined) });
    }
    return value;
  }
}
