<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" damping="0.3" armature="0.01"/>
    <geom type="capsule" size="0.025" rgba="0.2 0.4 0.9 1"/>
    <position kp="15" kv="0.5" forcerange="-8 8"/>
  </default>
  <worldbody>
    <light pos="0 0 3" directional="true"/>
    <geom name="table" type="plane" size="1 1 1" rgba="0.8 0.8 0.8 1"/>
    <body name="target" mocap="true">
      <geom type="sphere" size="0.02" rgba="0.9 0.45 0.1 1" contype="0" conaffinity="0"/>
    </body>
    <body name="turret">
      <joint name="waist" axis="0 0 1"/>
      <geom fromto="0 0 0.03 0 0 0.15" mass="0.6"/>
      <body name="upper_arm" pos="0 0 0.15">
        <joint name="shoulder"/>
        <geom fromto="0 0 0 0 0 0.3" mass="0.5"/>
        <body name="forearm" pos="0 0 0.3">
          <joint name="elbow"/>
          <geom fromto="0 0 0 0.3 0 0" mass="0.4"/>
          <site name="tip" pos="0.33 0 0"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="waist"/>
    <position joint="shoulder"/>
    <position joint="elbow"/>
  </actuator>
</mujoco>
