<!DOCTYPE qgis [
  <!ENTITY live "needed IS NOT 0 AND coalesce(state, 'open') IN ('open', 'scheduled')">
  <!ENTITY side "CASE WHEN rail = 'left' THEN -0.8 WHEN rail = 'right' THEN 0.8 ELSE 0 END">
  <!ENTITY spread_mm "if(track IS NULL, 0, (clamp(-8, coalesce(offset_m - &side;, 0), 8) + &side;) * max(0, 1.3 - 1000 / @map_scale))">
  <!ENTITY spread '<prop k="capstyle" v="flat"/><data_defined_properties><Option type="Map"><Option type="Map" name="properties">
    <Option type="Map" name="offset"><Option name="active" type="bool" value="true"/><Option name="type" type="int" value="3"/>
      <Option name="expression" type="QString" value="&spread_mm;"/></Option>
  </Option></Option></data_defined_properties>'>
  <!ENTITY sized '<prop k="capstyle" v="flat"/><data_defined_properties><Option type="Map"><Option type="Map" name="properties">
    <Option type="Map" name="offset"><Option name="active" type="bool" value="true"/><Option name="type" type="int" value="3"/>
      <Option name="expression" type="QString" value="&spread_mm;"/></Option>
    <Option type="Map" name="outlineWidth"><Option name="active" type="bool" value="true"/><Option name="type" type="int" value="3"/>
      <Option name="expression" type="QString" value="if(rail IS NULL, 5.4, 1.5)"/></Option>
  </Option></Option></data_defined_properties>'>
  <!ENTITY casing '<layer class="SimpleLine" pass="1"><prop k="line_color" v="#222222"/><prop k="line_width" v="1.8"/>&spread;</layer>'>
]>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="1">
  <!-- Work at one spot is a line of 1 m, so each order also has a marker. Work on a whole track is a wide band under that on its rails. -->
  <renderer-v2 type="RuleRenderer" enableorderby="1">
    <rules>
      <rule symbol="0" label="1 At once" filter="priority = 1 AND &live;"/>
      <rule symbol="1" label="2 Urgent" filter="priority = 2 AND &live;"/>
      <rule symbol="2" label="3 Due" filter="priority = 3 AND &live;"/>
      <rule symbol="3" label="4 Later" filter="priority = 4 AND &live;"/>
      <rule symbol="4" label="Dashed: to verify" filter="kind = 'verify' AND &live;"/>
      <rule symbol="5" label="No priority" filter="coalesce(priority, 0) NOT BETWEEN 1 AND 4 AND &live;"/>
      <rule symbol="6" label="Done" filter="state = 'done'"/>
    </rules>
    <symbols>
      <symbol name="0" type="line">
        <layer class="MarkerLine" pass="9"><prop k="placements" v="CentralPoint"/><prop k="rotate" v="0"/>&spread;<symbol name="@0@0" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="equilateral_triangle"/><prop k="size" v="5.4"/><prop k="color" v="#b10026"/><prop k="outline_color" v="#222222"/><prop k="outline_width" v="0.25"/></layer></symbol></layer>
        &casing;<layer class="SimpleLine" pass="1"><prop k="line_color" v="#b10026"/><prop k="line_width" v="1.5"/>&sized;</layer>
      </symbol>
      <symbol name="1" type="line">
        <layer class="MarkerLine" pass="8"><prop k="placements" v="CentralPoint"/><prop k="rotate" v="0"/>&spread;<symbol name="@1@0" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="diamond"/><prop k="size" v="4.4"/><prop k="color" v="#ee7733"/><prop k="outline_color" v="#222222"/><prop k="outline_width" v="0.25"/></layer></symbol></layer>
        &casing;<layer class="SimpleLine" pass="1"><prop k="line_color" v="#ee7733"/><prop k="line_width" v="1.5"/>&sized;</layer>
      </symbol>
      <symbol name="2" type="line">
        <layer class="MarkerLine" pass="7"><prop k="placements" v="CentralPoint"/><prop k="rotate" v="0"/>&spread;<symbol name="@2@0" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="square"/><prop k="size" v="3"/><prop k="color" v="#f2d04b"/><prop k="outline_color" v="#222222"/><prop k="outline_width" v="0.25"/></layer></symbol></layer>
        &casing;<layer class="SimpleLine" pass="1"><prop k="line_color" v="#f2d04b"/><prop k="line_width" v="1.5"/>&sized;</layer>
      </symbol>
      <symbol name="3" type="line">
        <layer class="MarkerLine" pass="6"><prop k="placements" v="CentralPoint"/><prop k="rotate" v="0"/>&spread;<symbol name="@3@0" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="circle"/><prop k="size" v="2.8"/><prop k="color" v="#4477aa"/><prop k="outline_color" v="#222222"/><prop k="outline_width" v="0.25"/></layer></symbol></layer>
        &casing;<layer class="SimpleLine" pass="1"><prop k="line_color" v="#4477aa"/><prop k="line_width" v="1.5"/>&sized;</layer>
      </symbol>
      <symbol name="4" type="line"><layer class="SimpleLine" pass="1"><prop k="line_color" v="#222222"/><prop k="line_width" v="0.4"/><prop k="use_custom_dash" v="1"/><prop k="customdash" v="1.2;1.2"/>&spread;</layer></symbol>
      <symbol name="5" type="line">&casing;<layer class="SimpleLine" pass="1"><prop k="line_color" v="#999999"/><prop k="line_width" v="1.5"/>&sized;</layer></symbol>
      <symbol name="6" type="line"><layer class="SimpleLine" pass="0"><prop k="line_color" v="#44aa99"/><prop k="line_width" v="1.5"/>&sized;</layer></symbol>
    </symbols>
    <orderby><orderByClause asc="0">if(rail IS NULL, 10, 0) + coalesce(priority, 5)</orderByClause></orderby>
  </renderer-v2>
  <labeling type="rule-based">
    <rules>
      <rule scalemaxdenom="25000" filter="&live;">
        <settings>
          <text-style fieldName="order_id" isExpression="1" fontSize="8" textColor="#222222" textOpacity="1" multilineHeight="1" fontWeight="50">
            <text-buffer bufferDraw="1" bufferSize="0.7" bufferSizeUnits="MM" bufferColor="#ffffff" bufferOpacity="0.9" bufferJoinStyle="128"/>
          </text-style>
          <placement placement="0" dist="4" geometryGeneratorEnabled="1" geometryGeneratorType="PointGeometry" geometryGenerator="line_interpolate_point($geometry, length($geometry) / 2)" priority="6" distUnits="MM"/>
          <rendering drawLabels="1" obstacle="1"/>
        </settings>
      </rule>
    </rules>
  </labeling>
</qgis>
