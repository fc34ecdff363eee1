<!-- Haizea adds the name, the size, the disks and the console. -->
<domain>
  <os><type>hvm</type></os>
  <features><acpi/><apic/></features>
  <devices>
    <interface type="network"><source network="default"/><model type="virtio"/></interface>
    <channel type="unix"><target type="virtio" name="org.qemu.guest_agent.0"/></channel>
    <rng model="virtio"><backend model="random">/dev/urandom</backend></rng>
  </devices>
</domain>
