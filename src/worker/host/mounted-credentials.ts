import { readFile } from 'fs/promises';
import path from 'path';
import { Credentials, parseAndRegisterSecret } from '../../api/credentials';
import type { CertificateRef, KeyRef } from '../../api/spec';
import { getCredentialPath } from '../../api/worker-pod';
import { StallError } from '../../common/errors';

/** Reads the file at every use, because the kubelet replaces it when a Secret changes. */
export class MountedCredentials implements Credentials {
  constructor(private readonly directory: string) {}

  async getSecret(ref: KeyRef | undefined): Promise<string> {
    return ref ? parseAndRegisterSecret(await this.readMountedFile('secret', ref)) : '';
  }

  async getCertificate(ref: CertificateRef | undefined): Promise<string | undefined> {
    if (ref?.secretKeyRef) return this.readMountedFile('secret', ref.secretKeyRef);
    return ref?.configMapKeyRef && this.readMountedFile('configmap', ref.configMapKeyRef);
  }

  private async readMountedFile(kind: 'secret' | 'configmap', ref: KeyRef): Promise<string> {
    try {
      return await readFile(path.join(this.directory, getCredentialPath(kind, ref)), 'utf8');
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
      const message = `Key ${ref.key} of ${kind} ${ref.name} is not mounted in this pod`;
      throw new StallError('MissingCredentials', message);
    }
  }
}
