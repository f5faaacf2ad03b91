import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { create } from 'tar';
import { findTools, releases } from '../../infra/sandbox/tools/find-tools.ts';

let root: string;
let environment: NodeJS.ProcessEnv;
let published: Map<string, Buffer | string>;
let requests: string[];
let cutShort: string | undefined;

const server = createServer((request, response) => {
  const url = `https:/${request.url}`;
  requests.push(url);
  const body = published.get(url);
  if (body === undefined) return void response.writeHead(404).end();
  if (url !== cutShort) return void response.end(body);
  response.writeHead(200, { 'content-length': body.length });
  response.write(body.slice(0, 3), () => response.destroy());
});

beforeAll(() => once(server.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => void server.close().closeAllConnections());
afterEach(() => fs.rmSync(root, { recursive: true }));
beforeEach(() => {
  root = fs.mkdtempSync(join(tmpdir(), 'kubetender-tools-'));
  published = new Map();
  requests = [];
  cutShort = undefined;
  environment = {
    PATH: join(root, 'bin'),
    KUBETENDER_CACHE: join(root, 'cache'),
    KUBETENDER_MIRROR: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
  };
});

function script(path: string, body: string) {
  fs.mkdirSync(dirname(join(root, path)), { recursive: true });
  fs.writeFileSync(join(root, path), `#!/bin/sh\nPATH=/usr/bin:/bin\n${body}\n`, { mode: 0o755 });
  return join(root, path);
}

/** Puts a release on the local server, in the layout that its maker uses. */
function publish(name) {
  const [url, checksumsUrl, member] = releases[name];
  const release = { url, checksumsUrl, member };
  const program = script(`release/${release.member ?? name}`, `echo downloaded ${name}`);
  const archive = join(root, 'release.tar.gz');
  if (release.member) {
    create({ sync: true, gzip: true, cwd: join(root, 'release'), file: archive }, [release.member]);
  }
  const bytes = fs.readFileSync(release.member ? archive : program);
  const checksum = createHash('sha256').update(bytes).digest('hex');
  const listing = `${'0'.repeat(64)}  other.tar.gz\n${checksum}  ${release.url.split('/').at(-1)}\n`;
  published.set(release.url, bytes).set(release.checksumsUrl, release.member ? listing : checksum);
  return release;
}

const outputOf = (path: string) => execFileSync(path, { encoding: 'utf8' }).trim();
const cacheContents = () => fs.readdirSync(join(root, 'cache'));

test('a program in KUBETENDER_TOOLS is taken at any version', async () => {
  const chosen = script('chosen/kubectl', 'echo Client Version: v1.20.0');
  environment.KUBETENDER_TOOLS = dirname(chosen);
  expect(await findTools(['kubectl'], { environment })).toEqual({ kubectl: chosen });
});

test('conda installs the pinned packages from conda-forge alone, also twice at once', async () => {
  script(
    'bin/conda',
    `echo "$@" >> ${root}/calls; mkdir -p "$5/bin"; cd "$5/bin"; touch etcd crane; chmod +x *`,
  );
  const both = await Promise.all([1, 2].map(() => findTools(['etcd', 'crane'], { environment })));

  expect(both[0]).toEqual(both[1]);
  expect(fs.existsSync(both[0].crane)).toBe(true);
  const calls = fs.readFileSync(join(root, 'calls'), 'utf8');
  expect(calls).toMatch(/--override-channels --channel conda-forge .*etcd=3\.4\.16/);
  expect(await findTools(['etcd', 'crane'], { environment })).toEqual(both[0]);
  expect(fs.readFileSync(join(root, 'calls'), 'utf8')).toBe(calls);
  expect(requests).toEqual([]);
});

test.each(['kubectl', 'etcd', 'crane', 'helm'] as const)(
  '%s is downloaded where there is no conda, and found in the cache afterwards',
  async (name) => {
    publish(name);
    const progress: string[] = [];
    const found = await findTools([name], {
      environment,
      onProgress: (line) => progress.push(line),
    });

    expect(outputOf(found[name])).toBe(`downloaded ${name}`);
    expect(progress).toContainEqual(expect.stringContaining(`Downloading ${releases[name][0]}`));
    expect(await findTools([name], { environment })).toEqual(found);
    expect(requests).toHaveLength(2);
  },
);

test('a download that does not match its checksum is thrown away', async () => {
  published.set(publish('kubectl').url, 'something else');
  await expect(findTools(['kubectl'], { environment })).rejects.toThrow(
    'does not have the SHA-256',
  );
  expect(cacheContents()).toEqual([]);
});

test('a download that breaks off leaves nothing, and the next one works', async () => {
  cutShort = publish('kubectl').url;
  await expect(findTools(['kubectl'], { environment })).rejects.toThrow('Cannot download');
  expect(cacheContents()).toEqual([]);

  cutShort = undefined;
  const { kubectl } = await findTools(['kubectl'], { environment });
  expect(outputOf(kubectl)).toBe('downloaded kubectl');
});

test('an aborted install ends the installer and tries nothing else', async () => {
  script('bin/micromamba', 'mkdir -p "$5"; exec sleep 1000');
  const controller = new AbortController();
  const onProgress = () => void setImmediate(() => controller.abort(new Error('interrupted')));
  const finding = findTools(['crane'], { environment, onProgress, signal: controller.signal });

  await expect(finding).rejects.toThrow('interrupted');
  expect(cacheContents()).toEqual([]);
  expect(requests).toEqual([]);
});

test('a failed install gives its cause, and the way round it', async () => {
  const find = () => findTools(['kubectl'], { environment });
  await expect(find()).rejects.toThrow(/^kubectl could not.*answered 404.*KUBETENDER_TOOLS/s);
  script('bin/conda', 'echo no route >&2; exit 1');
  await expect(find()).rejects.toThrow(/conda could not install.*no route.*KUBETENDER_TOOLS/s);
});
