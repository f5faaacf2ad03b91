import { spawn } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export interface TemporaryDirectory {
  path: string;
  remove(): Promise<void>;
}

// The second try is for programs that were still writing there when this process was killed.
const janitor = 'read -r _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }';

/** A private folder that is removed however this process ends, as `startProcess` ends programs. */
export function createTemporaryDirectory(): TemporaryDirectory {
  const path = mkdtempSync(join(tmpdir(), 'kubetender-sandbox-'));
  const shell = spawn('/bin/sh', ['-c', janitor, 'kubetender', path], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  const ended = new Promise((resolve) => shell.once('close', resolve).once('error', resolve));
  return {
    path,
    async remove() {
      shell.stdin.destroy();
      await ended;
    },
  };
}
