import { execFileSync } from 'child_process';
import fs from 'fs';
import os from 'os';
import path from 'path';
import { afterAll, beforeAll } from 'vitest';

/** Release 0.1.0, which stores format version 1. */
const RELEASE_COMMIT = '71cb5e0';
const PROJECT_DIRECTORY = path.join(__dirname, '../..');

/** Builds the previous release for this file's tests, and returns the path of its program. */
export function usePreviousRelease(): string {
  const directory = fs.mkdtempSync(path.join(os.tmpdir(), 'previous-release-'));
  beforeAll(() => {
    const archive = path.join(directory, 'source.tar');
    execFileSync('git', ['archive', '--output', archive, RELEASE_COMMIT], {
      cwd: PROJECT_DIRECTORY,
    });
    execFileSync('tar', ['-xf', archive], { cwd: directory });
    // Both builds use the installed libraries.
    fs.symlinkSync(
      path.join(PROJECT_DIRECTORY, 'node_modules'),
      path.join(directory, 'node_modules'),
    );
    execFileSync(process.execPath, ['scripts/build.js'], { cwd: directory });
  });
  afterAll(() => fs.rmSync(directory, { recursive: true }));
  return path.join(directory, 'dist/streamingjob.js');
}
