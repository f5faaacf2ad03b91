import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { createHash } from 'node:crypto';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { programIn } from '../../infra/sandbox/tools/programs.ts';
import { commandPath, kubetender, run } from './command.ts';
import { indexType, useServers } from './registry-server.ts';

/** Every tag has a digest of its own. */
export const digestOf = (image) => `sha256:${createHash('sha256').update(image).digest('hex')}`;

export const deployment = (image, name = 'web') => `apiVersion: apps/v1
kind: Deployment
metadata: {name: ${name}}
spec:
  template:
    spec:
      containers:
        - name: web
          image: ${image}
`;

const git = programIn(process.env.PATH, 'git');

export const byTag = '"{{ .Values.image.repository }}:{{ .Values.image.tag }}"';
export const byDigest = byTag.replace(/"$/, '{{ with .Values.image.digest }}@{{ . }}{{ end }}"');

export const chart = (name, values, template = deployment(byDigest)) => ({
  [`${name}/Chart.yaml`]: `apiVersion: v2\nname: ${name}\nversion: 1.0.0\nappVersion: "9"\n`,
  [`${name}/values.yaml`]: values,
  [`${name}/templates/web.yaml`]: template,
});

export const object = (apiVersion, kind, rest, name = 'one') =>
  `apiVersion: ${apiVersion}\nkind: ${kind}\nmetadata: {name: ${name}}\n${rest}\n`;

export const messagesOf = ({ findings }) => findings.map(({ message }) => message);
export const containing = (...all) => all.map((words) => expect.stringContaining(words));

export function filesIn(folder) {
  return Object.fromEntries(
    readdirSync(folder, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile() && !/\/\.git(?:\/|$)/.test(entry.parentPath))
      .map((entry) => join(entry.parentPath, entry.name))
      .map((file) => [relative(folder, file), readFileSync(file, 'utf8')]),
  );
}

/** One of the repositories in test/data/repos. */
export function sample(name) {
  const files = filesIn(new URL(`../data/repos/${name}`, import.meta.url).pathname);
  return mapValues(files, (text) => text.replaceAll('registry.example.com', 'HOST'));
}

const mapValues = (record, map) =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value)]));

/**
 * Repositories whose `HOST` is a local registry. In their texts, `«…»` is what `--write` must add and
 * `‹…›` what it must take out. `#app:1#` is that tag's digest and `%app:1%` its bare hex.
 */
export function useRepositories() {
  const serve = useServers();
  const root = mkdtempSync(join(tmpdir(), 'repositories-'));
  afterAll(() => rmSync(root, { recursive: true }));

  return async function repository(files, tools = {}) {
    const registry = await serve(({ url }, response) => {
      const [, name, version] = /^\/v2\/(.+)\/manifests\/(.+)$/.exec(url);
      const digest = version.includes(':') ? version : digestOf(`${name}:${version}`);
      if (name.includes('absent')) response.writeHead(404).end();
      else
        response
          .writeHead(200, { 'content-type': indexType, 'docker-content-digest': digest })
          .end();
    });
    const filled = (text) =>
      text
        .replaceAll('HOST', registry.host)
        .replace(/#([\w/-]+:[\w.]+)#/g, (_, image) => digestOf(image))
        .replace(/%([\w/-]+:[\w.]+)%/g, (_, image) => digestOf(image).slice(7));
    const before = mapValues(files, (text) => filled(text.replace(/«[^»]*»|[‹›]/g, '')));
    const [folder, bin] = [mkdtempSync(join(root, 'case-')), mkdtempSync(join(root, 'bin-'))];
    for (const [name, text] of Object.entries(before)) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), text);
    }
    for (const [name, path] of Object.entries({ ...tools, git, node: process.execPath }))
      symlinkSync(path, join(bin, name));
    writeFileSync(join(bin, 'kubetender'), `#!/bin/sh\nexec node '${commandPath}' "$@"\n`, {
      mode: 0o755,
    });

    const options = { cwd: folder, env: { PATH: bin } };
    const call = (command, args) =>
      kubetender(
        [
          command,
          '--insecure-registry',
          registry.host,
          ...(args.includes('-f') ? [] : ['-f', '.']),
          ...args,
        ],
        options,
      );
    async function json(command, ...args) {
      const { stdout, ...rest } = await call(command, ['-o', 'json', ...args]);
      const report = JSON.parse(stdout || '{}');
      const places = report.findings?.map(({ details }) => `${details.file}:${details.line}`);
      return { ...report, ...rest, places };
    }
    return {
      folder,
      registry,
      options,
      before,
      after: mapValues(files, (text) => filled(text.replace(/‹[^›]*›|[«»]/g, ''))),
      write: (name, text) => writeFileSync(join(folder, name), filled(text)),
      /** Commits all that is there, ignored or not. */
      async commit() {
        const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.com'];
        for (const args of [
          ['init'],
          ['add', '--force', '.'],
          [...identity, 'commit', '-m', 'test'],
        ])
          expect(await run(git, args, { cwd: folder })).toMatchObject({ code: 0 });
      },
      now: () => filesIn(folder),
      text: (...args) => call('pin', args),
      pin: (...args) => json('pin', ...args),
      scan: (...args) => json('scan', ...args),
    };
  };
}
