import { hash } from 'node:crypto';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { cached, type ToolOptions } from './cache.ts';
import { condaEnvironment, condaIn } from './conda.ts';
import { programIn } from './programs.ts';

const versions = { kubernetes: '1.34.3', etcd: '3.4.16', crane: '0.21.6', helm: '4.2.0' };

// One environment for the whole sandbox, because conda spends most of its time solving.
const sandboxPackages = [
  `kubernetes-server=${versions.kubernetes}`,
  `kubernetes-client=${versions.kubernetes}`,
  `etcd=${versions.etcd}`,
  `crane=${versions.crane}`,
];

/** A maker's download for Linux. `member` is the program's path inside it, if it is a `.tar.gz`. */
type Release = [url: string, checksumsUrl: string, member?: string];

const arch = process.arch === 'arm64' ? 'arm64' : 'amd64';
const kubernetes = `https://dl.k8s.io/release/v${versions.kubernetes}/bin/linux/${arch}`;
const etcd = `https://github.com/etcd-io/etcd/releases/download/v${versions.etcd}`;
const etcdName = `etcd-v${versions.etcd}-linux-${arch}`;
const crane = `https://github.com/google/go-containerregistry/releases/download/v${versions.crane}`;
const craneName = `go-containerregistry_Linux_${arch === 'amd64' ? 'x86_64' : arch}`;
const helm = `https://get.helm.sh/helm-v${versions.helm}-linux-${arch}.tar.gz`;
const ofKubernetes = (name: string): Release => [
  `${kubernetes}/${name}`,
  `${kubernetes}/${name}.sha256`,
];

export const releases = {
  'kube-apiserver': ofKubernetes('kube-apiserver'),
  'kube-controller-manager': ofKubernetes('kube-controller-manager'),
  'kube-scheduler': ofKubernetes('kube-scheduler'),
  kubectl: ofKubernetes('kubectl'),
  etcd: [`${etcd}/${etcdName}.tar.gz`, `${etcd}/SHA256SUMS`, `${etcdName}/etcd`],
  crane: [`${crane}/${craneName}.tar.gz`, `${crane}/checksums.txt`, 'crane'],
  helm: [helm, `${helm}.sha256sum`, `linux-${arch}/helm`],
} satisfies Record<string, Release>;

type ToolName = keyof typeof releases;

async function get(
  original: string,
  { environment = process.env, signal }: ToolOptions,
): Promise<Buffer> {
  const mirror = environment.KUBETENDER_MIRROR?.replace(/\/$/, '');
  const url = mirror ? original.replace('https:/', mirror) : original;
  try {
    const response = await fetch(url, { signal });
    if (!response.ok) throw new Error(`it answered ${response.status}`);
    return Buffer.from(await response.arrayBuffer());
  } catch (cause) {
    throw new Error(`Cannot download ${url}: ${messageOf(cause)}`, { cause });
  }
}

function download(name: ToolName, options: ToolOptions): Promise<string> {
  const [url, checksumsUrl, member]: Release = releases[name];
  return cached(`${name}-${hash('sha256', url).slice(0, 12)}`, options, async (folder) => {
    if (process.platform !== 'linux') throw new Error('It can be downloaded for Linux only');
    options.onProgress?.(`Downloading ${url} (once)`);
    const bytes = await get(url, options);
    if (!(await get(checksumsUrl, options)).includes(hash('sha256', bytes)))
      throw new Error(`${url} does not have the SHA-256 that ${checksumsUrl} gives`);
    await mkdir(folder);
    const file = join(folder, member ? 'archive' : name);
    await writeFile(file, bytes, { mode: 0o755 });
    if (!member) return;
    const { extract } = await import('tar');
    await extract({ file, cwd: folder, strip: member.split('/').length - 1 }, [member]);
    await rm(file);
  });
}

async function install(name: ToolName, options: ToolOptions): Promise<string> {
  const packages = name === 'helm' ? [`kubernetes-helm=${versions.helm}`] : sandboxPackages;
  try {
    const hasConda = condaIn(options.environment ?? process.env);
    return join(
      await (hasConda ? condaEnvironment(packages, options) : download(name, options)),
      name,
    );
  } catch (cause) {
    options.signal?.throwIfAborted();
    const advice = 'To use a copy of your own, name its folder in KUBETENDER_TOOLS.';
    throw new Error(`${name} could not be installed. ${messageOf(cause)}\n${advice}`, { cause });
  }
}

/** The paths of these programs: the user's own, else the pinned versions, installed once. */
export async function findTools<Name extends ToolName>(
  names: readonly Name[],
  options: ToolOptions = {},
): Promise<Record<Name, string>> {
  const { KUBETENDER_TOOLS } = options.environment ?? process.env;
  const paths: Partial<Record<Name, string>> = {};
  for (const name of names)
    paths[name] = programIn(KUBETENDER_TOOLS, name) ?? (await install(name, options));
  return paths as Record<Name, string>;
}
