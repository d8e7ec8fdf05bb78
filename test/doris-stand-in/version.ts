const BUILDS = {
  '1.1': '1.1-lts-ef8b2e1',
  '1.2': 'doris-1.2.8-rc01-5a1c3f0',
  '2.0': 'doris-2.0.15-rc01-9d4e7b2',
  '2.1': 'doris-2.1.11-rc01-97b77e6cda',
  '3.0': 'doris-3.0.8-rc01-09b0cc49a6',
  '3.1': 'doris-3.1.4-rc02-7f5ba43de6',
  '4.0': 'doris-4.0.7-rc02-e9096296b8',
  '4.1': 'doris-4.1.3-rc01-5960d4cea0',
  // Not released yet. It differs from 4.1 only in the type UUID.
  '4.2': 'doris-4.2.0-rc01-0000000000',
};

export type Release = keyof typeof BUILDS;

/** The modelled release. Version differences are checked where they apply, with `isAtLeast`. */
export class Version {
  readonly release: Release;

  constructor(name = '4.x', readonly cloud = false) {
    const release = name === '4.x' ? '4.1' : name;
    if (!(release in BUILDS)) {
      throw new Error(`No profile for Doris ${name}. Known: ${Object.keys(BUILDS).join(', ')}`);
    }
    this.release = release as Release;
    if (cloud && !this.isAtLeast('3.0')) throw new Error('Cloud mode needs Doris 3.0 or later');
  }

  isAtLeast(release: Release): boolean {
    return this.release >= release;
  }

  get comment(): string {
    const product = this.isAtLeast('3.1') ? 'doris' : 'Doris';
    return `${product} version ${BUILDS[this.release]}${this.cloud ? ' (Cloud Mode)' : ''}`;
  }
}
