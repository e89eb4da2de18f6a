#!/usr/bin/env bash
# Boots Debian's kernel in QEMU with no network, gives it a soft RoCE device and runs guest.sh there. The guest sees this
# machine's files, read-only. Arguments name the parts of guest.sh to run; without any, all do.
# Debian packages: qemu-system-x86 busybox-static kmod cpio iproute2 ibverbs-providers libfabric1
set -euo pipefail
cd "$(dirname "$0")/../.."

for program in qemu-system-x86_64 busybox modprobe cpio rdma apt-get; do
	command -v "$program" >/dev/null || { echo "$0 needs $program: see the packages that it lists" >&2; exit 1; }
done

package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2; exit }')
version=${package#linux-image-}
kernel=${XDG_CACHE_HOME:-$HOME/.cache}/yonder-verbs/$version
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [[ ! -e $kernel/ready ]]; then
	(cd "$work" && apt-get -qq -o APT::Sandbox::User=root download "$package")
	mkdir -p "$kernel"
	dpkg-deb -x "$work"/*.deb "$kernel"
	depmod -b "$kernel" "$version"
	touch "$kernel/ready"
fi

go test -c -o "$work/tests" ./internal/transport/ofi
go build -o "$work/" ./cmd/yonder ./examples/ft
cp tools/fabric/guest.sh "$work"

mkdir -p "$work"/root/{bin,host,modules}
cp "$(command -v busybox)" "$work/root/bin"
{
	echo '#!/bin/busybox sh'
	echo '/bin/busybox --install -s /bin'
	modprobe -d "$kernel" -S "$version" -a --show-depends virtio_pci 9pnet_virtio 9p dummy crc32_generic rdma_rxe rdma_ucm |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
		cp "$module" "$work/root/modules"
		echo "insmod /modules/${module##*/}"
	done
	echo 'mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 host /host'
	echo 'mount -t proc proc /host/proc; mount -t sysfs sys /host/sys; mount -t devtmpfs dev /host/dev'
	echo "chroot /host /bin/bash '$work/guest.sh' ${*@Q}"
	echo 'poweroff -f'
} >"$work/root/init"
chmod +x "$work/root/init"
(cd "$work/root" && find . | cpio --quiet -o -H newc) >"$work/initrd"

timeout 1h qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 3G -nographic -nic none -no-reboot \
	-kernel "$kernel/boot/vmlinuz-$version" -initrd "$work/initrd" -append 'console=ttyS0 quiet panic=-1' \
	-virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap </dev/null | tee "$work/console"
grep -q 'verbs: all passed' "$work/console"
